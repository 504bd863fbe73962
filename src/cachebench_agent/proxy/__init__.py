"""The transport behind a port, for any language and for coding clients."""
