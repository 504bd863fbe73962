"""The user's own recorded conversations: read for an audit, or made into a workload for a replay."""
