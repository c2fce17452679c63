# make test-arm64 [TESTS='pytest arguments']: builds csamp for ARM64, and tests it in QEMU under
# Debian's kernels. Debian's ARM64 packages are unpacked under $(BUILD), not installed.

# Debian's cross GCC is too old for C23. It builds only the test targets.
ARM64_CC ?= $(CLANG) --target=aarch64-linux-gnu
# One with 4 KB pages and one with 16 KB pages.
ARM64_KERNELS ?= linux-image-cloud-arm64 linux-image-6.12-arm64-16k
ARM64_BUILD := $(BUILD)/arm64
ARM64_ROOT := $(abspath $(ARM64_BUILD))/system/root
ARM64_LIBRARIES := $(ARM64_ROOT)/usr/lib/aarch64-linux-gnu
PACKAGES_arm64 := clang-22 lld-22 gcc-aarch64-linux-gnu libc6-dev-arm64-cross
PACKAGES_test-arm64 += $(PACKAGES_arm64) python3-pytest qemu-system-arm cpio
PACKAGES_lint += $(PACKAGES_arm64)

ARM64_PACKAGES = $(sort $(filter %-dev,$(PACKAGES_all)) busybox-static libgcc-12-dev $(ARM64_KERNELS))

.PHONY: arm64 arm64-system test-arm64 lint-arm64
arm64-system:
	@scripts/unpack-foreign-packages.sh arm64 $(ARM64_BUILD)/system $(ARM64_PACKAGES)

arm64: arm64-system
	PKG_CONFIG_PATH= PKG_CONFIG_SYSROOT_DIR='$(ARM64_ROOT)' \
	    PKG_CONFIG_LIBDIR='$(ARM64_LIBRARIES)/pkgconfig' $(MAKE) --no-print-directory all \
	    BUILD='$(ARM64_BUILD)' CC='$(ARM64_CC) --sysroot=$(ARM64_ROOT)' CPPFLAGS= \
	    LDFLAGS=-fuse-ld=lld-22

test-arm64: all arm64
	$(RUN_PYTHON) -m pytest tests/guest/arm64_checks.py $(TESTS)

ifneq ($(ARCH_CPU),arm64)
lint: lint-arm64
endif

# These files need only libelf's headers, which are the same for every CPU.
lint-arm64:
	@$(MAKE) --no-print-directory lint-tidy BUILD='$(ARM64_BUILD)' CC='$(ARM64_CC)' \
	    TIDY_FILES='$(ARCH_SOURCES_arm64)' LIBRARY_CFLAGS= TIDY_CFLAGS=--target=aarch64-linux-gnu
