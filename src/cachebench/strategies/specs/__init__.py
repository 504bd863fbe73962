"""One file for each strategy, or family of them. docs/strategies.md says how to add one."""
