# Peer profilers, and targets that csamp was not tuned on. samply is used if on PATH.
PACKAGES_bench += google-perftools sqlite3 xz-utils stockfish x264
# The servers and load generators of services_bench.py.
PACKAGES_bench += redis-server postgresql nginx wrk
