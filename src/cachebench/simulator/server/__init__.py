"""The simulator over HTTP on loopback, in the wire formats of the providers."""

IDENTITY_PATH = "/cachebench-simulator"
IDENTITY_HEADER = "x-cachebench-simulator"
CLOCK_HEADER = "x-cachebench-clock"
