"""Settings from a TOML file, with flags on top."""

import re
import tomllib
from collections.abc import Iterator, Mapping
from typing import Any

from cachebench.errors import InputError
from cachebench.settings.base import Group, SettingError, normal_name
from cachebench.text_files import read_text

MAX_CONFIG_BYTES = 1_000_000


def load_settings[G: Group](
    model: type[G], config: str | None, flags: Mapping[str, Any], defaults: Mapping[str, Any] | None = None
) -> G:
    """Build `model` from a command's own `defaults`, overridden by the file `config`, overridden by `flags`."""
    if config is None:
        return model.parse({**(defaults or {}), **flags})
    text = read_text(config, max_bytes=MAX_CONFIG_BYTES)
    from_file = _read_toml(text, config)
    try:
        return model.parse({**(defaults or {}), **from_file, **flags})
    except SettingError as error:
        if error.name in from_file and error.name not in flags:
            raise InputError(f"{_place(text, config, error.name)}: {error}") from None
        raise


def _read_toml(text: str, path: str) -> dict[str, Any]:
    try:
        document = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}.") from None
    except (RecursionError, ValueError):
        raise InputError(f"{path} nests too deeply or holds too long a number for a settings file.") from None
    values: dict[str, Any] = {}
    for name, value in _entries(document):
        if name in values:
            raise InputError(f"{_place(text, path, name)}: {name} is set twice; keep one.")
        values[name] = value
    return values


def _entries(document: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    """Yield every key. A `[table]` heading only groups keys for the reader."""
    for key, value in document.items():
        name = normal_name(key).removeprefix("__")
        if isinstance(value, dict) and not name.endswith("_json"):
            yield from ((normal_name(inner).removeprefix("__"), item) for inner, item in value.items())
        else:
            yield name, value


def _place(text: str, path: str, name: str) -> str:
    key = re.compile(rf"""["']?(__)?{re.escape(name)}["']?\s*=""")
    lines = [number for number, line in enumerate(text.split("\n"), 1) if key.match(normal_name(line))]
    return f"{path}, line {lines[-1]}" if lines else path
