"""Decode a record quickly, for measuring. A store is mostly calls and probes, which pydantic builds slowly.

Here they become read-only structs with the same fields. Their checks are derived from the schema, so nothing is
accepted that it would refuse. Such a record can be measured, but not edited or written out again.
"""

import dataclasses
import inspect
import operator
from functools import lru_cache, reduce
from types import UnionType
from typing import Annotated, Any, Union, get_args, get_origin, get_type_hints

import msgspec
from msgspec.structs import asdict
from pydantic import BaseModel

from cachebench.pricing.rates import Prices
from cachebench.records.schema import Call, Cell, Probe, Record


def decode_for_measuring(line: str) -> Record | None:
    """Return None if anything is unusual. The caller then asks pydantic, which says what is wrong."""
    try:
        rest = {key: value for key, value in asdict(_RECORD.decode(line)).items() if value is not msgspec.UNSET}
        bulk = {key: rest.pop(key) for key in _BULK if key in rest}
        shared = {key: _shared(model, bytes(rest[key])) for key, model in _SHARED.items()}
        return Record.model_validate(rest | shared | {"calls": ()}).model_copy(update=bulk)
    except (KeyError, ValueError, RecursionError, msgspec.MsgspecError):
        return None


@lru_cache(maxsize=256)
def _shared(model: type[BaseModel], text: bytes) -> BaseModel:
    """Most records of a store repeat the same cell and prices."""
    return model.model_validate_json(text)


def _structs_of(model: type) -> Any:
    hints = get_type_hints(model, include_extras=True)
    fields = [
        (name, _with_msgspec_bounds(hints[name]), msgspec.NODEFAULT if field.default is field.empty else field.default)
        for name, field in inspect.signature(model).parameters.items()
    ]
    checks = {name: method for name, method in vars(model).items() if name == "__post_init__"}
    struct: Any = msgspec.defstruct(model.__name__, fields, namespace=checks, forbid_unknown_fields=True, gc=False)
    return tuple[struct, ...]


def _with_msgspec_bounds(annotation: Any) -> Any:
    if get_origin(annotation) is Annotated:
        kind, field = get_args(annotation)
        bounds = {name: value for bound in field.metadata for name, value in dataclasses.asdict(bound).items()}
        return Annotated[kind, msgspec.Meta(**bounds)]
    if get_origin(annotation) in (Union, UnionType):
        return reduce(operator.or_, map(_with_msgspec_bounds, get_args(annotation)))
    return annotation


def _record_decoder() -> msgspec.json.Decoder[Any]:
    """The bulk is checked as it is decoded. The other keys pass through, for pydantic to check."""
    types = dict.fromkeys(Record.model_fields, Any) | dict.fromkeys(_SHARED, msgspec.Raw) | _BULK
    fields = [(key, kind, msgspec.NODEFAULT if key == "calls" else msgspec.UNSET) for key, kind in types.items()]
    return msgspec.json.Decoder(msgspec.defstruct("Record", fields, kw_only=True, forbid_unknown_fields=True))


_SHARED: dict[str, type[BaseModel]] = {"cell": Cell, "prices": Prices}
_BULK: dict[str, Any] = {
    "calls": _structs_of(Call),
    "probes": _structs_of(Probe),
    "facts": dict[str, str],
    "fact_contexts": dict[str, str],
}
_RECORD = _record_decoder()
