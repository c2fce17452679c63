# make windows   cross-build the three programs into build/windows
#
# Debian's mingw-w64 GCC is too old for C23, so clang compiles against its headers and libraries.

MINGW ?= x86_64-w64-mingw32
WINDOWS_CC ?= $(CLANG) --target=$(MINGW)
WINDOWS_CFLAGS ?= -O2 -g
WINDOWS := $(BUILD)/windows
WINDOWS_PROGRAMS := $(addprefix $(WINDOWS)/,csamp.exe csamp-symbolize.exe csamp-report.exe)

PACKAGES_windows := clang-22 g++-mingw-w64-x86-64-win32 libz-mingw-w64-dev
PACKAGES_test-all += $(PACKAGES_windows) wine wine64
PACKAGES_lint += $(PACKAGES_windows)

WINDOWS_CPPFLAGS := -I. -D_GNU_SOURCE -D_FILE_OFFSET_BITS=64 -D_WIN32_WINNT=0x0a00 \
    -DWIN32_LEAN_AND_MEAN -DNOGDI
WINDOWS_C_FLAGS := -std=gnu23 -include common/os/utf8_libc.h $(WARNINGS)
# clang does not find libstdc++ in Debian's directory, whose name ends in "-win32". With RTTI, C++23
# defines type_info::operator== inline, which collides with the one in that static library.
MINGW_CXX_HEADERS = $(shell $(MINGW)-g++ -print-file-name=include/c++)
WINDOWS_CXX_FLAGS = -std=gnu++23 -fno-rtti $(filter-out -Wstrict-prototypes,$(WARNINGS)) \
    -isystem $(MINGW_CXX_HEADERS) -isystem $(MINGW_CXX_HEADERS)/$(MINGW)

# mingw-w64 lacks curses, which the terminal view needs.
LINUX_ONLY_SOURCES := %_posix.c \
    $(filter-out %_windows.c,$(wildcard report/tui/*.c))
# $(call windows_objects,DIRECTORIES,OTHER_SOURCES): omits each directory's main.c
windows_objects = $(patsubst %,$(WINDOWS)/obj/%.o,$(basename $(2) \
    $(filter-out $(LINUX_ONLY_SOURCES) %/main.c,\
        $(call find_files,$(1),*.c) $(call find_files,$(1),*_windows.cpp))))

WINDOWS_COMMON := $(addprefix common/,base os pe profile)
WINDOWS_SYMBOLIZE := $(addprefix symbolize/,core pe mapfile driver cli)

$(WINDOWS)/csamp.exe: $(call windows_objects,$(WINDOWS_COMMON) \
    $(addprefix sampler/,record windows cli),common/protocol/push_settings.c)
$(WINDOWS)/csamp-symbolize.exe: $(call windows_objects,$(WINDOWS_COMMON) $(WINDOWS_SYMBOLIZE),\
    symbolize/cli/main.c)
$(WINDOWS)/csamp-report.exe: $(call windows_objects,$(WINDOWS_COMMON) $(WINDOWS_SYMBOLIZE) report,\
    report/cli/main.c common/protocol/push_settings.c)

$(WINDOWS_PROGRAMS):
	$(call print_step,LD) $(MINGW)-g++ $(WINDOWS_CFLAGS) -municode -static -o $@ $^ \
	    -lz -lpthread -ldbghelp -lntdll

$(WINDOWS)/obj/%.o: %.c
	$(call print_step,CC) mkdir -p $(@D) && $(WINDOWS_CC) $(WINDOWS_CPPFLAGS) $(WINDOWS_C_FLAGS) \
	    $(WINDOWS_CFLAGS) -MMD -MP -c -o $@ $<

$(WINDOWS)/obj/%.o: %.cpp
	$(call print_step,CXX) mkdir -p $(@D) && $(WINDOWS_CC) $(WINDOWS_CPPFLAGS) $(WINDOWS_CXX_FLAGS) \
	    $(WINDOWS_CFLAGS) -MMD -MP -c -o $@ $<

-include $(shell find $(WINDOWS)/obj -name '*.d' 2>/dev/null)

.PHONY: windows lint-windows
windows: $(WINDOWS_PROGRAMS)
test-all: windows
test: $(if $(findstring windows,$(TESTS)),windows)

WINDOWS_ONLY_FILES := $(wildcard */*/*_windows.c* sampler/windows/*.c tests/targets/windows/*.c*)
LINTED_ELSEWHERE += $(WINDOWS_ONLY_FILES)

# $(call tidy_for_windows,PATTERN,FLAGS). WINDOWS_ONLY_FILES may be given on the command line.
tidy_for_windows = printf '%s\n' $(filter $(1),$(WINDOWS_ONLY_FILES)) | xargs -P "$$(nproc)" \
    -I '{}' $(CLANG_TIDY) --quiet '{}' -- --target=$(MINGW) $(WINDOWS_CPPFLAGS) $(2) \
    -fno-caret-diagnostics

lint: lint-windows
lint-windows:
	@$(call tidy_for_windows,%.c,$(WINDOWS_C_FLAGS))
	@$(call tidy_for_windows,%.cpp,$(WINDOWS_CXX_FLAGS))
