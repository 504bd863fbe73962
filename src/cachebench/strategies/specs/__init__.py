"""One file for each strategy, or family of them. docs/reference/strategies.md says how to add one."""
