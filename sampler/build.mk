PACKAGES_test-all += systemd golang-go python3-dev

SAMPLER_ARCHIVE := $(BUILD)/obj/sampler.a
SAMPLER_LIBS = $(UNWIND_LIBS) $(COMMON_LIBS)

$(SAMPLER_ARCHIVE): $(call objects,\
    $(filter-out sampler/linux/arch/%,\
    $(call sources,sampler/record sampler/script sampler/linux sampler/cli)))

all: $(BUILD)/bin/csamp
$(BUILD)/bin/csamp: $(call objects,sampler/cli/main.c) $(SAMPLER_ARCHIVE) $(BUILD)/obj/unwind.a \
    $(COMMON_ARCHIVE)
	$(call link,$(SAMPLER_LIBS))

.PHONY: install-sampler
install: install-sampler
install-sampler: $(BUILD)/bin/csamp
	$(call install_files,755,bin,$<)

UNIT_ARCHIVES_sampler := $(SAMPLER_ARCHIVE) $(BUILD)/obj/unwind.a
UNIT_LIBS_sampler = $(SAMPLER_LIBS)

PACKAGES_test-all += lua5.1 lua5.3 lua5.4 luajit liblua5.1-0-dev liblua5.3-dev liblua5.4-dev \
    libluajit-5.1-dev love
TIDY_CFLAGS += -isystem /usr/include/lua5.4
# These need private headers, which only the tests download.
LINTED_ELSEWHERE += tests/targets/lua/check_puc_layout.c tests/targets/lua/check_luajit_layout.c
