"""The strategies under test. They are the libraries' own classes, never patched."""
