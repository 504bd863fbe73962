"""Present cachebench's settings as a flow's parameters: in the form, and in the run's messages."""

import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import Annotated, Any

from prefect.runtime import deployment
from pydantic import BaseModel, BeforeValidator, Field

from cachebench.errors import CachebenchError, InputError
from cachebench.settings.base import Group, flag, groups_of, is_common, normal_name


def _as_mapping(settings: Any) -> Any:
    return settings.model_dump(exclude_unset=True) if isinstance(settings, BaseModel) else settings


SettingValues = Annotated[dict[str, Any], BeforeValidator(_as_mapping)]
Results = Annotated[str | None, Field(description="A folder or fsspec URL that every worker can reach.")]
OTHER_SETTINGS = Field(description="Choose Settings to open all the others.")

_SECTION_SUFFIX = "_settings"
# A command line, inline or in an indented block, is matched whole, so that its flags are left alone.
_COMMAND_OR_FLAG = re.compile(r"cachebench [a-z-]+ [^`\n]*|^    .*|(?<![\w-])--[a-z][a-z-]*", re.MULTILINE)


def described(model: type[Group], name: str) -> Any:
    """Give a parameter the description of the setting `name`."""
    text = model.model_fields[name].description or ""
    return Field(description=_reworded(text, {flag(setting): setting for setting in model.model_fields}))


class Form:
    """How one flow takes the settings of `model`.

    `own` names those that are parameters of their own, and `renamed` gives the parameter where its name differs.
    All others, but for those in `without`, go in the one parameter `settings`. The UI shows them there in a folded
    section for each heading. Outside the UI they can also be given directly, as in `{"agent": "harness"}`.
    The form leaves those in `without_default` empty, because the flow works out their usual values itself.
    """

    def __init__(
        self,
        model: type[Group],
        own: Collection[str],
        *,
        renamed: Mapping[str, str] = {},
        without: Collection[str] = (),
        without_default: Collection[str] = (),
    ) -> None:
        self._model = model
        self._without_default = set(without_default)
        self._others = [name for name in model.model_fields if name not in {*own, *renamed, *without}]
        parameters = {name: f"settings.{name}" for name in self._others} | {name: name for name in own} | {**renamed}
        self._parameter_of = {flag(name): parameter for name, parameter in parameters.items()}

    def values(self, settings: SettingValues | None) -> SettingValues:
        """Return the settings that were given, without their sections."""
        given = {normal_name(name): value for name, value in _as_mapping(settings or {}).items()}
        sections = [given.pop(name) for name in list(given) if name.endswith(_SECTION_SUFFIX)]
        defaults = self._model().model_dump(mode="json", exclude=self._without_default)
        for section in filter(None, sections):
            if not isinstance(section, Mapping):
                raise InputError(f"A section of settings takes names with their values, not {section!r:.60}.")
            # The UI sends every field of an opened section, so a default there was not chosen by the user.
            given = {name: value for name, value in given.items() if name not in section}
            given |= {name: value for name, value in section.items() if (name, value) not in defaults.items()}
        if misplaced := sorted(given.keys() & self._model.model_fields.keys() - set(self._others)):
            parameter = self._parameter_of.get(flag(misplaced[0]))
            advice = f"give it as the parameter {parameter}" if parameter else "this flow does not use it"
            raise InputError(f"{misplaced[0]} does not go in settings: {advice}.")
        return given

    def reword(self, text: str) -> str:
        """In a deployed run, name the form's parameters where `text` names the command's flags."""
        return _reworded(text, self._parameter_of) if deployment.id else text

    @contextmanager
    def rewording_errors(self) -> Iterator[None]:
        try:
            yield
        except CachebenchError as error:
            error.args = (self.reword(str(error)), *error.args[1:])
            raise

    def __get_pydantic_json_schema__(self, *_: object) -> dict[str, Any]:
        """Describe the parameter that is annotated with this form. What most people need comes first."""
        fields, schemas = self._model.model_fields, self._model.model_json_schema()["properties"]
        for name in self._without_default:
            del schemas[name]["default"]
        groups = [
            (heading, sorted(shown, key=lambda name: not is_common(fields[name])))
            for heading, names in groups_of(self._model).items()
            if (shown := [name for name in names if name in self._others])
        ]
        sections: dict[str, Any] = {}
        for heading, names in sorted(groups, key=lambda group: not is_common(fields[group[1][0]])):
            properties = {
                name: schemas[name]
                | {"title": name, "position": position}
                | {"description": _reworded(schemas[name]["description"], self._parameter_of)}
                for position, name in enumerate(names)
            }
            opened = {"type": "object", "title": "Open", "properties": properties, "additionalProperties": False}
            sections[re.sub(r"\W+", "_", heading.partition(",")[0].lower()) + _SECTION_SUFFIX] = {
                "title": heading,
                "description": ", ".join(names),
                "position": len(sections),
                "anyOf": [opened, {"type": "null"}],
                "default": None,
            }
        return {"type": "object", "title": "Settings", "properties": sections}


def _reworded(text: str, parameter_of: Mapping[str, str]) -> str:
    return _COMMAND_OR_FLAG.sub(lambda found: parameter_of.get(found[0], found[0]), text)
