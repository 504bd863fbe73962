"""Benchmark compaction strategies on what they cost with the prompt cache, and what they forget."""
