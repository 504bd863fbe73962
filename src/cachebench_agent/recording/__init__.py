"""The log that `Recorder`, the transport and the proxy write. See docs/reference/recorder.md."""
