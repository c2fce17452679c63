PACKAGES_all += libiberty-dev libdeflate-dev libzstd-dev liblzma-dev \
    libdebuginfod-dev
PACKAGES_test += binutils
PACKAGES_test-all += clang-22 lld-22 llvm-22 mold dwz xz-utils debuginfod iproute2 nodejs rustc \
    python3-dbg libc6-dbg golang-go gfortran fp-compiler
PACKAGES_test-all += $(if $(filter x86_64,$(shell uname -m)),gcc-i686-linux-gnu libc6-dev-i386-cross \
    gcc-aarch64-linux-gnu libc6-dev-arm64-cross)
LIBRARY_CFLAGS += $(call pkg_cflags,libdeflate libzstd liblzma)

SYMBOLIZE_ARCHIVE := $(BUILD)/obj/symbolize.a
SYMBOLIZE_LIBS = $(call pkg_libs,libdwarf,-ldwarf) $(call pkg_libs,libdeflate,-ldeflate) \
    $(call pkg_libs,libzstd liblzma,-lzstd -llzma) -liberty -ldl
UNIT_ARCHIVES_symbolize := $(SYMBOLIZE_ARCHIVE)
UNIT_LIBS_symbolize = $(SYMBOLIZE_LIBS)

$(SYMBOLIZE_ARCHIVE): $(call objects,$(call sources,$(addprefix symbolize/,core locate dwarf pe elf mapfile jit driver cli)))

$(BUILD)/bin/csamp-symbolize: $(call objects,symbolize/cli/main.c) $(SYMBOLIZE_ARCHIVE) \
    $(COMMON_ARCHIVE)
	$(call link,$(SYMBOLIZE_LIBS) $(COMMON_LIBS))

.PHONY: install-symbolize
all: $(BUILD)/bin/csamp-symbolize
install: install-symbolize
install-symbolize: $(BUILD)/bin/csamp-symbolize
	$(call install_files,755,bin,$^)
