"""Runs the libFuzzer programs: see mk/fuzz.mk."""
