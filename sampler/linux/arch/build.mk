ARCH_CPU := $(subst aarch64,arm64,$(firstword $(subst -, ,$(shell $(CC) -dumpmachine 2>/dev/null))))
ARCH_SOURCES_x86_64 := $(wildcard sampler/linux/arch/*x86_64.c) sampler/linux/arch/i386.c
ARCH_SOURCES_arm64 := $(wildcard sampler/linux/arch/*arm64.c)
ARCH_SOURCES := $(ARCH_SOURCES_$(ARCH_CPU))
PROJECT_CPPFLAGS += -I$(BUILD)/generated
LINTED_ELSEWHERE += $(filter-out $(ARCH_SOURCES),$(wildcard sampler/linux/arch/*.c))

$(BUILD)/obj/sampler.a: $(call objects,$(ARCH_SOURCES))

# Before anything is compiled, so that this is the only message.
ifeq ($(ARCH_SOURCES),)
ifneq ($(and $(ARCH_CPU),$(filter all install test demo bench,$(or $(MAKECMDGOALS),all))),)
$(error csamp runs on x86-64 and ARM64, but $(CC) builds for $(ARCH_CPU); set CC to a compiler for one of them)
endif
endif

# The names of the system calls, as array initializers, from the kernel's own headers.
CALL_HEADER_native := asm/unistd.h
CALL_HEADER_i386 := asm/unistd_32.h
CALL_LISTS := $(patsubst %,$(BUILD)/generated/calls_%.inc,native $(if $(filter x86_64,$(ARCH_CPU)),i386))
$(CALL_LISTS): $(BUILD)/generated/calls_%.inc:
	$(call print_step,GEN) mkdir -p $(@D) && \
	    scripts/list-system-calls.sh $(CALL_HEADER_$*) $(CC) $(CPPFLAGS) > $@
$(call objects,$(ARCH_SOURCES)) lint-tidy: $(CALL_LISTS)

$(BUILD)/tests/unit/sampler/spare_register_test: $(call objects,sampler/linux/arch/spare_register_arm64.c)
