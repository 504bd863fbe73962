"""Remember the calls that built some objects, and write those calls as Python."""

import ast
import builtins
import inspect
import re
import sys
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

_INDENT = "    "
_WIDTH = 100
_LITERALS = (str, bytes, int, float, type(None))


class Code(str):
    """Text that is already Python."""


@dataclass(frozen=True, eq=False)
class _Call:
    """`result` is held so that its id is not given to another object."""

    function: Any
    arguments: tuple[Any, ...]
    keywords: Mapping[str, Any]
    result: object


class SourceWriter:
    """Functions and classes from the modules in `copied` have their source copied, and all others are imported."""

    def __init__(self, copied: Collection[str]) -> None:
        self._copied = copied
        self._calls: dict[int, _Call] = {}
        self._names: dict[int, str] = {}
        self._imports: set[tuple[str, str | None]] = set()
        self._definitions: dict[str, str] = {}

    def note[T](self, result: T, function: Any, /, *arguments: Any, **keywords: Any) -> T:
        """Remember that this call gave `result`. An object that is found again is written as it was first made."""
        self._calls.setdefault(id(result), _Call(function, arguments, _without_defaults(function, keywords), result))
        return result

    def shared(self, function: Any, /, *arguments: Any, **keywords: Any) -> object:
        """Note a call without making it. Equal calls get the same stand-in for their result, and are written once."""
        for call in self._calls.values():
            if (call.function, call.arguments, call.keywords) == (function, arguments, keywords):
                return call.result
        return self.note(object(), function, *arguments, **keywords)

    def name(self, made: object, variable: str) -> None:
        """Choose the variable for `made`, if it is used. Other objects get one only if they are used twice."""
        if id(made) in self._calls and variable not in self._names.values():
            self._names.setdefault(id(made), variable)

    def add_import(self, module: str, name: str | None = None) -> None:
        self._imports.add((module, name))

    def statements(self, returned: object) -> list[str]:
        """Return the body of a function that returns `returned`."""
        uses: Counter[int] = Counter()
        self._count_uses(returned, uses)
        lines = []
        for key, call in self._calls.items():
            if uses[key] > 1 or (uses[key] and key in self._names):
                expression = self._call(call)
                self._names[key] = self._names.get(key) or self._free_name(call)
                lines.append(f"{self._names[key]} = {expression}")
        return [*lines, f"return {self._expression(returned)}"]

    def preamble(self) -> str:
        """Return the imports and definitions that the statements need."""
        sections: tuple[list[str], list[str]] = [], []
        for module in sorted(
            {module for module, _ in self._imports}, key=lambda one: ((one, None) not in self._imports, one)
        ):
            names = sorted(name for source, name in self._imports if source == module and name)
            lines = [f"import {module}"] * ((module, None) in self._imports)
            lines += [_from_import(module, names)] if names else []
            sections[module.partition(".")[0] not in sys.stdlib_module_names].extend(lines)
        imports = "\n\n".join("\n".join(lines) for lines in sections if lines)
        return "\n\n\n".join([imports, *self._definitions.values()])

    def _count_uses(self, value: Any, uses: Counter[int]) -> None:
        if call := self._calls.get(id(value)):
            uses[id(value)] += 1
            parts = [call.function, *call.arguments, *call.keywords.values()] if uses[id(value)] == 1 else []
        elif isinstance(value, dict | list | tuple):
            parts = list(value.values() if isinstance(value, dict) else value)
        else:
            parts = [member[0]] if (member := self._as_member(value)) else []
        for part in parts:
            self._count_uses(part, uses)

    def _expression(self, value: Any) -> str:
        if call := self._calls.get(id(value)):
            return self._names.get(id(value)) or self._call(call)
        if isinstance(value, _LITERALS):
            return value if isinstance(value, Code) else _literal(value)
        if isinstance(value, dict):
            return _bracketed("{", [f"{_literal(key)}: {self._expression(item)}" for key, item in value.items()], "}")
        if isinstance(value, list | tuple):
            items = [self._expression(item) for item in value]
            return _bracketed("[", items, "]") if isinstance(value, list) else f"({''.join(f'{i}, ' for i in items)})"
        if member := self._as_member(value):
            return f"{self._expression(member[0])}.{member[1]}"
        return self._reference(value)

    def _call(self, call: _Call) -> str:
        keywords = (f"{name}={self._expression(value)}" for name, value in call.keywords.items())
        return _bracketed(
            f"{self._expression(call.function)}(", [*map(self._expression, call.arguments), *keywords], ")"
        )

    def _as_member(self, value: Any) -> tuple[object, str] | None:
        """Return the object and attribute by which `value` is reached, if it is part of something that was made."""
        if inspect.ismethod(value):
            return value.__self__, value.__name__
        if isinstance(value, _LITERALS) or _is_importable(value):
            return None
        for call in self._calls.values():
            for name, member in getattr(call.result, "__dict__", {}).items():
                if member is value and not name.startswith("_"):
                    return call.result, name
        return None

    def _reference(self, value: Any) -> str:
        if not _is_importable(value):
            raise TypeError(f"{value!r} cannot be written as code: build it with context.make.")
        name: str = value.__name__
        if value.__module__ in self._copied:
            self._copy(value)
        elif inspect.isbuiltin(value) and value.__module__ != builtins.__name__:
            # `from time import time` would hide the module in the file that the code is pasted into.
            self.add_import(value.__module__)
            return f"{value.__module__}.{name}"
        elif value.__module__ != builtins.__name__:
            self.add_import(_public_module(value), name)
        return name

    def _copy(self, value: Any) -> None:
        """Copy a definition, after all that it uses from its own module."""
        source, scope = inspect.getsource(value).rstrip(), vars(sys.modules[value.__module__])
        imported = dict(_imported_names(value.__module__))
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.Name) and node.id in imported:
                self.add_import(*imported[node.id])
            elif isinstance(node, ast.Name) and node.id in scope and node.id != value.__name__:
                self._copy(scope[node.id])
        self._definitions[value.__name__] = source

    def _free_name(self, call: _Call) -> str:
        """Name a variable after the last word of its class, or after all the words if that name is taken."""
        words = [word.lower() for word in re.findall(r"[A-Z]?[a-z0-9]+", type(call.result).__name__)]
        taken = {*self._names.values(), *vars(builtins)}
        candidates = ["_".join(words[start:]) for start in reversed(range(len(words)))]
        return next((name for name in candidates if name not in taken), f"{words[-1]}_{len(taken)}")


def indented(text: str) -> str:
    return "\n".join(line and _INDENT + line for line in text.split("\n"))


def _without_defaults(function: Any, keywords: Mapping[str, Any]) -> dict[str, Any]:
    """Leave out a None or a function that is the default anyway. Numbers stay, since a default may change."""
    parameters: Mapping[str, inspect.Parameter] = {}
    with suppress(TypeError, ValueError):
        parameters = inspect.signature(function).parameters
    return {
        name: value
        for name, value in keywords.items()
        if not (name in parameters and value is parameters[name].default and (value is None or callable(value)))
    }


def _is_importable(value: Any) -> bool:
    module = sys.modules.get(getattr(value, "__module__", None) or "")
    return getattr(module, str(getattr(value, "__name__", "")), None) is value


def _public_module(value: Callable[..., Any]) -> str:
    """Prefer the top-level package, where it exports the name."""
    package = value.__module__.partition(".")[0]
    return package if getattr(sys.modules[package], value.__name__, None) is value else value.__module__


def _imported_names(module: str) -> Iterator[tuple[str, tuple[str, str | None]]]:
    for node in ast.parse(inspect.getsource(sys.modules[module])).body:
        if isinstance(node, ast.ImportFrom):
            yield from ((alias.name, (node.module or "", alias.name)) for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from ((alias.name, (alias.name, None)) for alias in node.names)


def _literal(value: object) -> str:
    text = repr(value)
    return f'"{text[1:-1]}"' if isinstance(value, str) and '"' not in value else text


def _from_import(module: str, names: list[str]) -> str:
    line = f"from {module} import {', '.join(names)}"
    return line if len(line) <= _WIDTH else _bracketed(f"from {module} import (", names, ")")


def _bracketed(opening: str, items: list[str], closing: str) -> str:
    line = f"{opening}{', '.join(items)}{closing}"
    # The margin is for the indent and the name in front.
    if "\n" not in line and len(line) <= _WIDTH - 25:
        return line
    return opening + "".join(f"\n{indented(item)}," for item in items) + f"\n{closing}"
