"""The strategies under test. Those of other libraries are used as they are, never patched."""
