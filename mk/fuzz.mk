# make fuzz [FUZZERS='names'] [FUZZ_FLAGS='libFuzzer options']
# Without FUZZ_FLAGS it is the short run with a fixed seed that .ci/run uses.

PACKAGES_fuzz += $(PACKAGES_test-all) clang-22 libclang-rt-22-dev llvm-22

FUZZERS ?= $(patsubst tests/fuzz/%_fuzz.c,%,$(wildcard tests/fuzz/*_fuzz.c))
FUZZ_CFLAGS = $(ADDRESS_CFLAGS) -fsanitize=fuzzer-no-link

.PHONY: fuzz fuzzers
fuzz: test-programs fuzzers
	$(RUN_PYTHON) -m fuzz $(FUZZERS) $(FUZZ_FLAGS)

fuzzers:
	@$(MAKE) --no-print-directory BUILD=$(BUILD)/fuzz CC=$(CLANG) CFLAGS='$(FUZZ_CFLAGS)' \
	    $(FUZZERS:%=$(BUILD)/fuzz/%_fuzz)

link_fuzzer = $(call link,-fsanitize=fuzzer $(1) $(COMMON_LIBS))
fuzzer_objects = $(call objects,tests/fuzz/$(1)_fuzz.c tests/fuzz/fuzz.c)

$(addprefix $(BUILD)/,proc_fuzz python_fuzz control_fuzz zones_fuzz heap_fuzz): $(BUILD)/%_fuzz: \
    $(call fuzzer_objects,%) $(SAMPLER_ARCHIVE) $(COMMON_ARCHIVE)
	$(link_fuzzer)

$(BUILD)/unwind_fuzz: $(call fuzzer_objects,unwind) $(UNWIND_ARCHIVE) $(COMMON_ARCHIVE)
	$(call link_fuzzer,$(UNWIND_LIBS))

$(BUILD)/lua_fuzz: $(call fuzzer_objects,lua) $(SAMPLER_ARCHIVE) $(UNWIND_ARCHIVE) $(COMMON_ARCHIVE)
	$(call link_fuzzer,$(UNWIND_LIBS))

$(addprefix $(BUILD)/,maps_fuzz pe_fuzz): $(BUILD)/%_fuzz: $(call fuzzer_objects,%) \
    $(SYMBOLIZE_ARCHIVE) $(COMMON_ARCHIVE)
	$(call link_fuzzer,$(SYMBOLIZE_LIBS))

$(addprefix $(BUILD)/,file_fuzz chunks_fuzz): $(BUILD)/%_fuzz: $(call fuzzer_objects,%) \
    $(call objects,tests/fuzz/reports.c tests/fuzz/report_main.c) $(REPORT_ARCHIVE) \
    $(SYMBOLIZE_ARCHIVE) $(COMMON_ARCHIVE)
	$(call link_fuzzer,$(REPORT_LIBS) $(SYMBOLIZE_LIBS))
