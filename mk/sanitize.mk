# make test-sanitized runs test-address and test-thread. [TESTS='pytest arguments'] replaces the
# test lists in tests/sanitized/.

PACKAGES_test-sanitized += $(PACKAGES_test-all) clang-22 libclang-rt-22-dev llvm-22

ADDRESS_CFLAGS := -O1 -g -fno-omit-frame-pointer -fsanitize=address,undefined \
    -fno-sanitize-recover=all
THREAD_CFLAGS := -O1 -g -fno-omit-frame-pointer -fsanitize=thread

# $(call sanitized_test_arguments,SANITIZER,CFLAGS)
sanitized_test_arguments = --no-print-directory BUILD=$(BUILD)/$(1) CC=$(CLANG) CFLAGS='$(2)' test \
    TESTS='-p sanitized.reports $(or $(TESTS),$(shell sed "s/\#.*//" tests/sanitized/$(1).txt))'

.PHONY: test-sanitized test-address test-thread
# Sequential even with -j, because the tests measure CPU time.
test-sanitized:
	@$(MAKE) --no-print-directory test-address
	@$(MAKE) --no-print-directory test-thread

test-address:
	@$(MAKE) $(call sanitized_test_arguments,address,$(ADDRESS_CFLAGS))

test-thread:
	@$(MAKE) $(call sanitized_test_arguments,thread,$(THREAD_CFLAGS))

# This test calls generated code, which has no type signature before its entry point.
WALK_TEST_CFLAGS := $(if $(findstring undefined,$(CFLAGS)),-fno-sanitize=function)
$(BUILD)/obj/tests/unit/unwind/walk_test.o: override CFLAGS += \
    $(WALK_TEST_CFLAGS)
