"""The user's own recorded conversations, as a workload."""
