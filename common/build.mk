PACKAGES_all += libelf-dev zlib1g-dev libdeflate-dev libdwarf-dev
LIBRARY_CFLAGS += $(call pkg_cflags,libelf zlib libdeflate) $(call pkg_cflags,libdwarf)

COMMON_ARCHIVE := $(BUILD)/obj/common.a
COMMON_LIBS = $(call pkg_libs,libelf zlib,-lelf -lz) $(call pkg_libs,libdeflate,-ldeflate)

$(COMMON_ARCHIVE): $(call objects,$(call sources,$(addprefix common/,base os pe elf profile protocol)))
