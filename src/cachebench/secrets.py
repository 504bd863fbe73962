"""Keep keys and passwords out of records, logs and reports. The patterns are those that the recorder uses."""

import dataclasses
from collections.abc import Callable, Iterable, Mapping
from functools import cache
from typing import Any

from cachebench_agent.recording.masking import mask, masker

__all__ = ["mask", "masked", "masker"]


def masked[T](value: T) -> T:
    """Return `value` with every text in it masked, through containers, dataclasses and pydantic models."""
    # A record repeats a few words in every call.
    result: T = _masked(value, cache(masker()))
    return result


def _masked(value: Any, mask_text: Callable[[str], str]) -> Any:
    if isinstance(value, str):
        return mask_text(value)
    if isinstance(value, Mapping):
        return {_masked(key, mask_text): _masked(item, mask_text) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(_masked(item, mask_text) for item in value)
    if hasattr(value, "model_copy"):
        return value.model_copy(update=_changed(value, type(value).model_fields, mask_text))
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        changed = _changed(value, (field.name for field in dataclasses.fields(value)), mask_text)
        return dataclasses.replace(value, **changed) if changed else value
    return value


def _changed(holder: object, names: Iterable[str], mask_text: Callable[[str], str]) -> dict[str, Any]:
    fields = ((name, getattr(holder, name)) for name in names)
    texts = ((name, old) for name, old in fields if old and not isinstance(old, int | float))
    return {name: new for name, old in texts if (new := _masked(old, mask_text)) != old}
