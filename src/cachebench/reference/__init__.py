"""What exists only for users of maf-cachebench: its scripted commands, and a reader for its records."""
