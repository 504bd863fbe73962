"""Give a command one flag for each setting of a model."""

import inspect
import re
from collections.abc import Callable, Collection, Mapping
from typing import Annotated, Any, Literal, get_args, get_origin

from cyclopts import Group as HelpGroup
from cyclopts import Parameter
from pydantic.fields import FieldInfo

from cachebench.settings.base import Group, flag, groups_of, is_common
from cachebench_cli.help import COMMON_FLAGS

type Command = Callable[..., int]

Config = Annotated[str | None, Parameter(help="A TOML file of settings, named as the flags. Flags override it.")]

Provider = Annotated[str | None, Parameter(help="PROVIDER or PROVIDER:MODEL. Default: sim, the simulator.")]

_ALIASES = {"results": ["--results-jsonl"]}
# A command with no more settings than this shows them all in its short help.
_FEW_SETTINGS = 10


def with_provider(flags: dict[str, Any], provider: str | None) -> dict[str, Any]:
    return flags if provider is None else {**flags, "provider": provider}


def takes_settings(
    model: type[Group], *, without: Collection[str] = (), defaults: Mapping[str, Any] | None = None
) -> Callable[[Command], Command]:
    """Replace the command's `**flags` with `model`'s settings. Only those that were given are passed.

    Values are passed as typed, so that flags and files are checked by the one model.
    """

    def decorate(command: Command) -> Command:
        signature = inspect.signature(command)
        own = [parameter for parameter in signature.parameters.values() if parameter.kind != parameter.VAR_KEYWORD]
        panels = {
            name: HelpGroup(heading, sort_key=position)
            for position, (heading, names) in enumerate(groups_of(model).items(), 1)
            for name in names
            if name not in without and name not in signature.parameters
        }
        common = {name for name in panels if is_common(model.model_fields[name]) or len(panels) <= _FEW_SETTINGS}
        added = [
            _parameter(name, model.model_fields[name], COMMON_FLAGS if name in common else panel, defaults or {})
            for name, panel in panels.items()
        ]
        command.__signature__ = signature.replace(parameters=[*own, *added])  # type: ignore[attr-defined]
        command.__annotations__ = {parameter.name: parameter.annotation for parameter in (*own, *added)}
        return command

    return decorate


def describe(field: FieldInfo) -> str:
    choices = f" One of {', '.join(get_args(field.annotation))}." if get_origin(field.annotation) is Literal else ""
    return f"{field.description}{choices}"


def _parameter(name: str, field: FieldInfo, group: HelpGroup | str, defaults: Mapping[str, Any]) -> inspect.Parameter:
    switch = bool in (field.annotation, *get_args(field.annotation))
    default = defaults.get(name, field.default)
    options = Parameter(
        name=[flag(name), *_ALIASES.get(name, [])],
        help=describe(field),
        group=group,
        metavar="N" if re.search(r"\b(int|float)\b", str(field.annotation)) else "TEXT",
        negative=[flag(f"no_{name}")] if switch and not name.startswith("no_") else [],
        show_default=default is not None and default is not False and default != "",
    )
    return inspect.Parameter(
        name,
        inspect.Parameter.KEYWORD_ONLY,
        default=default if switch or default is None else as_typed(default),
        annotation=Annotated[bool | None if switch else str | None, options],
    )


def as_typed(value: object) -> str:
    return ", ".join(value) if isinstance(value, tuple) else str(value)
