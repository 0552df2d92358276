"""What the end-to-end tests, the interop tests and the benchmarks share."""
