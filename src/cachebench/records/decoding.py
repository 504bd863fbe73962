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
from pydantic import BaseModel

from cachebench.pricing.rates import Prices
from cachebench.records.schema import Call, Cell, Probe, Record


def decode_for_measuring(line: str) -> Record | None:
    """Return None if anything is unusual. The caller then asks pydantic, which says what is wrong."""
    try:
        raw = _KEYS.decode(line)
        bulk = {"calls": _CALLS.decode(raw.pop("calls")), "probes": _PROBES.decode(raw.pop("probes", b"[]"))}
        shared = {"cell": _shared(Cell, bytes(raw.pop("cell"))), "prices": _shared(Prices, bytes(raw.pop("prices")))}
        rest = {key: msgspec.json.decode(value) for key, value in raw.items()}
        return Record.model_validate({**rest, **shared, "calls": ()}).model_copy(update=bulk)
    except (KeyError, ValueError, RecursionError, msgspec.MsgspecError):
        return None


@lru_cache(maxsize=256)
def _shared(model: type[BaseModel], text: bytes) -> BaseModel:
    """Most records of a store repeat the same cell and prices."""
    return model.model_validate_json(text)


def _decoder_of_many(model: type) -> msgspec.json.Decoder[Any]:
    hints = get_type_hints(model, include_extras=True)
    fields = [
        (name, _with_msgspec_bounds(hints[name]), msgspec.NODEFAULT if field.default is field.empty else field.default)
        for name, field in inspect.signature(model).parameters.items()
    ]
    checks = {name: method for name, method in vars(model).items() if name == "__post_init__"}
    struct: Any = msgspec.defstruct(model.__name__, fields, namespace=checks, forbid_unknown_fields=True, gc=False)
    return msgspec.json.Decoder(tuple[struct, ...])


def _with_msgspec_bounds(annotation: Any) -> Any:
    if get_origin(annotation) is Annotated:
        kind, field = get_args(annotation)
        bounds = {name: value for bound in field.metadata for name, value in dataclasses.asdict(bound).items()}
        return Annotated[kind, msgspec.Meta(**bounds)]
    if get_origin(annotation) in (Union, UnionType):
        return reduce(operator.or_, map(_with_msgspec_bounds, get_args(annotation)))
    return annotation


_KEYS = msgspec.json.Decoder(dict[str, msgspec.Raw])
_CALLS, _PROBES = _decoder_of_many(Call), _decoder_of_many(Probe)
