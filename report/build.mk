PACKAGES_all += libcurl4-openssl-dev libcapstone-dev libzydis-dev
LIBRARY_CFLAGS += $(call pkg_cflags,libcurl)
PACKAGES_test-all += golang-go valgrind python3-jsonschema
PACKAGES_bench += sqlite3

# The build.mk of a subdirectory adds its libraries to REPORT_LIBS and its objects to
# $(REPORT_ARCHIVE).
REPORT_ARCHIVE := $(BUILD)/obj/report.a
REPORT_LIBS += -lm -ldl

$(REPORT_ARCHIVE): $(call objects,$(call sources,$(addprefix report/,system model analysis disassembly format views export cli)))

# The symbolizer's variables are defined in a makefile that is included after this one.
.SECONDEXPANSION:
$(BUILD)/bin/csamp-report: $(call objects,report/cli/main.c) $(REPORT_ARCHIVE) $$(SYMBOLIZE_ARCHIVE) \
    $(COMMON_ARCHIVE)
	$(call link,$(REPORT_LIBS) $(SYMBOLIZE_LIBS) $(COMMON_LIBS))

UNIT_ARCHIVES_report = $(REPORT_ARCHIVE) $(SYMBOLIZE_ARCHIVE)
UNIT_LIBS_report = $(REPORT_LIBS) $(SYMBOLIZE_LIBS)

all: $(BUILD)/bin/csamp-report

.PHONY: install-report
install: install-report
install-report: $(BUILD)/bin/csamp-report
	$(call install_files,755,bin,$<)

test-programs: $(BUILD)/tests/write_profile
$(BUILD)/tests/write_profile: $(call objects,tests/support/write_profile.c) $(COMMON_ARCHIVE)
	$(call link,$(COMMON_LIBS))
