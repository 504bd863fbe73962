"""A span's attributes, in whichever form an exporter wrote them."""

from typing import Any

from cachebench.traces.fields import Json, object_at, objects


def dotted(given: object) -> Json:
    """Return attributes under dotted names, from OTLP's list of typed values or from an object, flat or nested."""
    if isinstance(given, list):
        return {str(one.get("key")): _value(one.get("value")) for one in given if isinstance(one, dict)}
    flat: Json = {}
    for key, value in object_at(given).items():
        if isinstance(value, dict):
            flat |= {f"{key}.{name}": one for name, one in dotted(value).items()}
        flat[key] = value
    return flat


def _value(typed: object) -> Any:
    """OTLP wraps each value in an object with one key, which names its type."""
    if not isinstance(typed, dict):
        return typed
    for kind, value in typed.items():
        if not isinstance(value, dict):
            return value
        values = objects(value.get("values"))
        return list(map(_value, values)) if kind.startswith("array") else dotted(values)
    return None


def listed(attributes: Json, name: str) -> list[Json]:
    """Attributes cannot hold a list of objects, so one is spelled out as `name.0.key`. Put it together again."""
    entries: dict[int, Json] = {}
    prefix = f"{name}."
    for key, value in attributes.items():
        if key.startswith(prefix):
            index, _, rest = key.removeprefix(prefix).partition(".")
            if index.isdecimal() and len(index) < 10:
                entries.setdefault(int(index), {})[rest] = value
    return [entries[index] for index in sorted(entries)] or [dotted(one) for one in objects(attributes.get(name))]
