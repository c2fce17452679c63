# make test-kernels [TESTS='pytest arguments']: runs the accuracy and transparency tests in QEMU on
# Debian's x86-64 Linux 6.1. The kernel is unpacked under $(BUILD), not installed.

X86_64_KERNEL ?= linux-image-cloud-amd64
PACKAGES_test-kernels += python3-pytest qemu-system-x86 cpio stress-ng gcc-i686-linux-gnu \
    libc6-dev-i386-cross

.PHONY: test-kernels
test-kernels: all
	@scripts/unpack-foreign-packages.sh amd64 $(BUILD)/kernels busybox-static $(X86_64_KERNEL)
	$(RUN_PYTHON) -m pytest tests/guest/x86_64_checks.py $(TESTS)
