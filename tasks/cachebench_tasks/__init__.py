"""Prefect tasks. Each is a few lines that call the library."""
