"""A run: plan the trials that are missing, carry them out, and report from the store."""
