"""Benchmarks of csamp and other profilers. Each NAME_bench.py's main() prints its table."""
