"""Every setting, declared once. Flags, TOML keys, the Prefect form and the cell identity derive from it."""
