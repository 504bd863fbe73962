"""Each module has a `command`, and imports the library only when that is called."""
