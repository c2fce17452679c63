# Shared rules. Each component's build.mk adds its own programs, the files to install,
# and the Debian packages that a goal needs (PACKAGES_all, PACKAGES_test and so on).

BUILD ?= build
PREFIX ?= /usr/local
CFLAGS ?= -O2 -g
PKG_CONFIG ?= pkg-config
CLANG ?= clang-22
CLANG_FORMAT ?= clang-format-22
CLANG_TIDY ?= clang-tidy-22
# Debian's packages install modules for /usr/bin/python3, which may not be first on PATH.
PYTHON ?= $(firstword $(wildcard /usr/bin/python3) python3)

WARNINGS := -Wall -Wextra -Wshadow -Wstrict-prototypes -Wvla $(if $(WERROR),-Werror)
PROJECT_CPPFLAGS := -I. -D_GNU_SOURCE -D_FILE_OFFSET_BITS=64
C_STANDARD := -std=gnu23
CXX_STANDARD := -std=gnu++23
PROJECT_CFLAGS := $(C_STANDARD) -pthread $(WARNINGS)
# The compiler is not listed, because a distribution's default `gcc` package may be too old.
PACKAGES_all := binutils libc6-dev pkg-config
PROGRAM_NAMES := csamp csamp-report csamp-symbolize

# Stops make if CC is too old. It runs once, at the first build step, so that `sudo make install` of a
# finished build does not need the compiler that made it.
check_compiler = $(eval check_compiler :=)$(call fail_with,$(shell scripts/check-compiler.sh $(CC)))
# $(call fail_with,MESSAGE): does nothing if MESSAGE is empty
fail_with = $(if $(1),$(error $(1)))

# $(call objects,SOURCES)
objects = $(patsubst %.c,$(BUILD)/obj/%.o,$(1))
# $(call find_files,DIRECTORIES,PATTERN): searches subdirectories too
find_files = $(sort $(foreach directory,$(1),$(wildcard $(addprefix $(directory)/,$(2) */$(2)))))
# $(call sources,DIRECTORIES): the C files for Linux, without the main programs
sources = $(filter-out %_windows.c %/main.c,$(call find_files,$(1),*.c))
# $(call pkg_libs,NAME,FALLBACK) and $(call pkg_cflags,NAME): evaluated when the recipe runs
pkg_libs = $$($(PKG_CONFIG) --libs $(1) 2>/dev/null || echo $(2))
pkg_cflags = $$($(PKG_CONFIG) --cflags $(1) 2>/dev/null)
# $(call expand_home,PATH): zsh and sh do not expand the ~ of an argument such as PREFIX=~/.local
expand_home = $(if $(filter ~ ~/%,$(firstword $(1))),$(HOME)$(subst ^~,,^$(1)),$(1))
# PREFIX under DESTDIR, quoted for the shell
INSTALL_ROOT = '$(subst ','\'',$(call expand_home,$(DESTDIR))$(call expand_home,$(PREFIX)))'
# $(call install_files,MODE,DIRECTORY_UNDER_PREFIX,FILES)
install_files = install -d $(INSTALL_ROOT)/$(2) && install -m $(1) $(3) $(INSTALL_ROOT)/$(2)

# Starts every build step. Prints a short label in place of the command, unless V=1.
print_step = $(check_compiler)$(if $(V),,@printf '  %-4s %s\n' $(1) $@;)
COMPILE = $(CC) $(PROJECT_CPPFLAGS) $(LIBRARY_CFLAGS) $(CPPFLAGS) $(PROJECT_CFLAGS) $(CFLAGS)
# $(call link,LIBRARIES)
link = $(call print_step,LD) mkdir -p $(@D) && $(CC) $(PROJECT_CFLAGS) $(CFLAGS) $(LDFLAGS) \
    -Wl,--as-needed -o $@ $(filter %.o,$^) $(filter %.a,$^) $(1) $(LDLIBS)

.DEFAULT_GOAL := all
.DELETE_ON_ERROR:
.SECONDARY:
.PHONY: all install install-manuals uninstall clean list-packages

all:

$(BUILD)/obj/%.o: %.c
	$(call print_step,CC) mkdir -p $(@D) && $(COMPILE) -MMD -MP -c -o $@ $<

$(BUILD)/obj/%.a:
	$(call print_step,AR) rm -f $@ && $(AR) rcs $@ $^

-include $(shell find $(BUILD)/obj -name '*.d' 2>/dev/null)

install: all install-manuals
install-manuals:
	$(foreach section,$(sort $(suffix $(wildcard man/*))),\
	    $(call install_files,644,share/man/man$(subst .,,$(section)),man/*$(section)) &&) true

uninstall:
	cd $(INSTALL_ROOT) && rm -rf lib/csamp share/csamp && rm -f include/csamp.h lib/libcsamp.so* \
	    lib/pkgconfig/csamp.pc share/zsh/site-functions/_csamp \
	    $(foreach name,$(PROGRAM_NAMES),bin/$(name) share/bash-completion/completions/$(name)) \
	    $(patsubst man/%,share/man/man?/%,$(wildcard man/*))

clean:
	rm -rf $(BUILD)

list-packages:
	@echo $(sort $(foreach goal,all $(FOR),$(PACKAGES_$(goal))))
