"""What all groups of settings share: strictness, forgiving names, and errors as one sentence."""

import difflib
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Literal, Self, get_args, get_origin

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator
from pydantic.fields import FieldInfo

from cachebench.errors import InputError

_LARGEST = 100_000_000

Count = Annotated[int, Field(ge=0, le=_LARGEST)]
Positive = Annotated[int, Field(gt=0, le=_LARGEST)]
Fraction = Annotated[float, Field(gt=0, le=1)]
Share = Annotated[float, Field(ge=0, le=1)]
ShareBelowOne = Annotated[float, Field(ge=0, lt=1)]
Seconds = Annotated[float, Field(gt=0)]
Usd = Annotated[float, Field(ge=0)]


def setting(default: Any, description: str, *, common: bool = False) -> Any:
    """Declare a setting. A `common` one is needed by most people, so `--help` shows it, and not only `--help-all`."""
    return Field(default=default, description=description, json_schema_extra={"common": True} if common else None)


def is_common(field: FieldInfo) -> bool:
    return field.json_schema_extra is not None


def normal_name(name: str) -> str:
    """Fold the spellings of a name: case, outer spaces, and `-` against `_`."""
    return name.strip().lower().replace("-", "_")


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def suggestion(name: str, known: Iterable[str]) -> str:
    """Return " (did you mean x?)" for a near miss, else nothing."""
    close = difflib.get_close_matches(name, list(known), n=1)
    return f" (did you mean {close[0]}?)" if close else ""


class SettingError(InputError):
    """A wrong value, with the name of its setting so that a file's line can be found."""

    def __init__(self, message: str, name: str = "") -> None:
        super().__init__(message)
        self.name = name


class Group(BaseModel):
    """A group of settings. Its docstring is its heading in the help and the docs."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _fold_names(cls, given: Any) -> Any:
        if not isinstance(given, Mapping):
            return given
        values = {normal_name(str(name)): value for name, value in given.items()}
        for name in values.keys() & cls.model_fields.keys():
            annotation, value = cls.model_fields[name].annotation, values[name]
            if get_origin(annotation) is Literal and isinstance(value, str):
                choices = {normal_name(choice): choice for choice in get_args(annotation)}
                values[name] = choices.get(normal_name(value), value)
            elif isinstance(value, bool) and bool not in (annotation, *get_args(annotation)):
                raise SettingError(f"{flag(name)} takes a value, not {str(value).lower()}.", name)
        return values

    @classmethod
    def parse(cls, values: Mapping[str, Any]) -> Self:
        """Validate `values`, or raise an InputError that names the flag and the fix."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            problem = error.errors(include_url=False)[0]
            name = str(problem["loc"][0]) if problem["loc"] else ""
            raise SettingError(cls._explain(name, problem), name) from None

    @classmethod
    def _explain(cls, name: str, problem: Mapping[str, Any]) -> str:
        if problem["type"] == "extra_forbidden":
            return f"There is no setting {name!r}{suggestion(name, cls.model_fields)}."
        if problem["type"] == "value_error":
            return str(problem["ctx"]["error"])
        expected = problem["msg"].removeprefix("Input ").split(", unable to")[0]
        return f"{flag(name)} {expected}, not {problem['input']!r:.60}."

    def only[G: Group](self, group: type[G]) -> G:
        """Return the part of these settings that `group` declares."""
        return group.model_validate({name: getattr(self, name) for name in group.model_fields})


def groups_of(model: type[Group]) -> dict[str, list[str]]:
    """Map each heading to the settings declared under it, in the order of `model`'s bases."""
    groups: dict[str, list[str]] = {}
    for base in model.__mro__:
        if names := [name for name in vars(base).get("__annotations__", ()) if name in model.model_fields]:
            groups.setdefault((base.__doc__ or "").strip().rstrip("."), []).extend(names)
    return groups
