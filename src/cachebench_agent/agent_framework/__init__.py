"""The doors for Microsoft Agent Framework: middleware that translates its messages and holds state."""
