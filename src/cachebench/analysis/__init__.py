"""Rows, flags and verdicts: pure functions of records."""
