"""Attributes cannot hold lists of objects, so conventions spell them out as `name.0.key`."""

from cachebench.traces.fields import Json, objects


def listed(attributes: Json, name: str) -> list[Json]:
    """Return the objects under `name` in order, each with dotted keys."""
    entries: dict[int, Json] = {}
    prefix = f"{name}."
    for key, value in attributes.items():
        if key.startswith(prefix):
            index, _, rest = key.removeprefix(prefix).partition(".")
            if index.isdecimal() and len(index) < 10:
                entries.setdefault(int(index), {})[rest] = value
    return [entries[index] for index in sorted(entries)] or [_dotted(one) for one in objects(attributes.get(name))]


def _dotted(nested: Json) -> Json:
    flat = dict(nested)
    for key, value in nested.items():
        if isinstance(value, dict):
            flat |= {f"{key}.{name}": one for name, one in _dotted(value).items()}
    return flat
