"""Runs tests on a build with sanitizers: see mk/sanitize.mk."""
