"""Write `cachebench` commands that can be pasted into a shell."""

import shlex
from collections.abc import Iterable, Iterator, Mapping

from cachebench.secrets import mask
from cachebench.settings.base import flag


def command_line(command: str, arguments: Iterable[str], settings: Mapping[str, object]) -> str:
    """Secrets are masked, and a setting that is None is left out."""
    # A path that begins with a dash would be read as a flag.
    safe = (f"./{argument}" if argument.startswith("-") else argument for argument in arguments)
    return as_line([command, *safe, *as_flags(settings)])


def as_line(words: Iterable[str]) -> str:
    return shlex.join(["cachebench", *map(mask, words)])


def as_flags(settings: Mapping[str, object]) -> Iterator[str]:
    for name, value in settings.items():
        if isinstance(value, bool):
            yield flag(name if value else f"no_{name}")
        elif value is not None:
            text = f"{value:.10g}" if isinstance(value, float) else str(value)
            yield from [f"{flag(name)}={text}"] if text.startswith("-") else [flag(name), text]
