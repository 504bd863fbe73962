"""Scenarios that show what maf-compaction does at a host's edges. They need no model and no credentials."""
