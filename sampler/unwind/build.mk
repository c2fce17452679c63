PACKAGES_all += libunwind-dev libzydis-dev
LIBRARY_CFLAGS += $(call pkg_cflags,libunwind-generic)

UNWIND_ARCHIVE := $(BUILD)/obj/unwind.a
UNWIND_LIBS = -lZydis $(call pkg_libs,libunwind-generic,-lunwind-generic -lunwind) \
    $(call pkg_libs,libdwarf,-ldwarf)

all: $(UNWIND_ARCHIVE)
$(UNWIND_ARCHIVE): $(call objects,$(call sources,sampler/unwind))

UNIT_ARCHIVES_unwind := $(UNWIND_ARCHIVE)
UNIT_LIBS_unwind = $(UNWIND_LIBS)

PACKAGES_test-all += clang-22 lld-22 mold gcc-i686-linux-gnu libc6-dev-i386-cross \
    libc6-i386 musl-tools rustc golang-go stockfish perl xz-utils

test-programs: $(BUILD)/tests/unwind-stepper
$(BUILD)/tests/unwind-stepper: $(UNWIND_ARCHIVE) $(COMMON_ARCHIVE) \
    $(call objects,tests/unit/unwind/stepper/main.c tests/unit/unwind/process.c)
	$(call link,$(UNWIND_LIBS) $(COMMON_LIBS))
PACKAGES_bench += libc6-dbg nodejs x264 openssl
