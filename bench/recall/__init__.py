"""The evaluation set of memory search, and what the benchmarks on it share."""
