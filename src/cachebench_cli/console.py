"""Results go to stdout. Progress and warnings go to stderr."""

import sys

from cachebench.reports.escaping import for_terminal
from cachebench.secrets import mask


def say(text: str) -> None:
    print(for_terminal(mask(text)), file=sys.stderr, flush=True)


def warn(text: str) -> None:
    say(f"Warning: {text}")


def emit(text: str) -> None:
    """Write a result, whatever the terminal's encoding can show."""
    encoding = sys.stdout.encoding or "utf-8"
    sys.stdout.write(text.encode(encoding, errors="backslashreplace").decode(encoding))
    sys.stdout.flush()
