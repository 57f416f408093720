"""Benchmarks. Each times two ways of doing the same work in one process, after checking that they agree."""
