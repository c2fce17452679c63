# Packages for the sampler's tests and benchmarks.
PACKAGES_test += mount
PACKAGES_test-all += gdb git gcc-i686-linux-gnu libc6-dev-i386-cross
PACKAGES_bench += stockfish libunwind-dev
