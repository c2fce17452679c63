# make test       the tests that need only the C toolchain, cmocka and pytest
# make test-all   those, and the tests marked `extended`
# make test TESTS='pytest arguments'   the named tests, whether `extended` or not
# make bench [BENCH='names']

PACKAGES_test += libcmocka-dev python3-pytest util-linux
PACKAGES_test-all += $(PACKAGES_test) time
PACKAGES_bench += $(PACKAGES_test-all) linux-perf

# tests/unit/PART/NAME_test.c is a cmocka program, linked with the other files in its directory
# and with PART's archives: UNIT_ARCHIVES_PART and UNIT_LIBS_PART.
UNIT_SOURCES := $(sort $(wildcard tests/unit/*/*_test.c))
UNIT_TESTS := $(patsubst %.c,$(BUILD)/%,$(UNIT_SOURCES))
unit_part = $(patsubst %/,%,$(dir $(1)))
unit_support = $(call objects,$(filter-out %_test.c,$(wildcard tests/unit/$(call unit_part,$(1))/*.c)))

.SECONDEXPANSION:
$(UNIT_TESTS): $(BUILD)/tests/unit/%: $(BUILD)/obj/tests/unit/%.o $$(call unit_support,$$*) \
    $$(UNIT_ARCHIVES_$$(call unit_part,$$*)) $(COMMON_ARCHIVE)
	$(call link,$(UNIT_LIBS_$(call unit_part,$*)) $(COMMON_LIBS) $(call pkg_libs,cmocka,-lcmocka))

RUN_PYTHON = CSAMP_BUILD='$(abspath $(BUILD))' PYTHONDONTWRITEBYTECODE=1 PYTHONPATH=tests:. $(PYTHON)

.PHONY: test test-all test-programs bench
test-programs: all $(UNIT_TESTS)

test: test-programs
	$(RUN_PYTHON) -m pytest $(or $(TESTS),-m 'not extended')

test-all: test-programs
	$(RUN_PYTHON) -m pytest $(TESTS)

bench: test-programs
	$(RUN_PYTHON) -m bench $(BENCH)
