"""Write the constructor calls that built a strategy as Python. Their arguments are plain values or other such calls."""

import inspect
import sys
from collections import defaultdict
from typing import Any

_INDENT = "    "
# The rest of a line of 120 is for its indent, and for the name in front.
_WIDTH = 100


class Verbatim(str):
    """Text that is already Python."""


class SourceWriter:
    """`statements` assign the objects that have names, each once an expression has needed it."""

    def __init__(self) -> None:
        self.statements: list[str] = []
        self._imports: defaultdict[str, set[str]] = defaultdict(set)
        # Each result is held too, or its id could be given to another object.
        self._calls: dict[int, tuple[object, Any, tuple[Any, ...], dict[str, Any]]] = {}
        self._names: dict[int, str] = {}
        self._assigned: set[int] = set()

    def note[T](self, result: T, function: Any, /, *arguments: Any, **keywords: Any) -> T:
        """Remember that this call gave `result`."""
        self._calls[id(result)] = result, function, arguments, keywords
        return result

    def has_noted(self, result: object) -> bool:
        return id(result) in self._calls

    def name(self, result: object, variable: str) -> None:
        """An object that is used twice needs a variable, or it would be built twice."""
        self._names[id(result)] = variable

    def call(self, function: Any, /, *arguments: Any, **keywords: Any) -> Verbatim:
        """Write a call, without the keywords that have their default values. The keyword `**` is unpacked."""
        defaults = _defaults(function)
        given = {name: value for name, value in keywords.items() if name not in defaults or value != defaults[name]}
        opening = f"{self.expression(function)}("
        items = list(map(self.expression, arguments))
        items += (f"{name}{'' if name == '**' else '='}{self.expression(value)}" for name, value in given.items())
        return Verbatim(_bracketed(opening, items, ")"))

    def expression(self, value: Any) -> str:
        if id(value) in self._calls:
            return self._noted(id(value))
        match value:
            case Verbatim():
                return value
            case str() if '"' not in value:
                return f'"{repr(value)[1:-1]}"'
            case str() | int() | float() | None:
                return repr(value)
            case dict():
                pairs = [f"{self.expression(key)}: {self.expression(item)}" for key, item in value.items()]
                return _bracketed("{", pairs, "}")
            case list() | tuple():
                return _bracketed("[", list(map(self.expression, value)), "]")
            case _ if inspect.ismethod(value):
                return f"{self.expression(value.__self__)}.{value.__name__}"
            case _:
                return self._imported(value)

    def imports(self) -> list[str]:
        modules = sorted(self._imports, key=lambda module: (module not in sys.stdlib_module_names, module))
        lines = (_bracketed(f"from {module} import (", sorted(self._imports[module]), ")") for module in modules)
        return [line if "\n" in line else line.replace("(", "").removesuffix(")") for line in lines]

    def _noted(self, key: int) -> str:
        if key not in self._assigned:
            _, function, arguments, keywords = self._calls[key]
            call = self.call(function, *arguments, **keywords)
            if key not in self._names:
                return call
            self.statements.append(f"{self._names[key]} = {call}")
            self._assigned.add(key)
        return self._names[key]

    def _imported(self, value: Any) -> str:
        """Import a class or function from its top-level package if that exports it, or else from its own module."""
        name, home = getattr(value, "__name__", ""), getattr(value, "__module__", "")
        for module in (home.partition(".")[0], home):
            if getattr(sys.modules.get(module), name, None) is value:
                if module != "builtins":
                    self._imports[module].add(name)
                return name
        raise TypeError(f"{value!r} cannot be written as code: build it with context.make.")


def indented(text: str) -> str:
    return "\n".join(line and _INDENT + line for line in text.split("\n"))


def _defaults(function: Any) -> dict[str, Any]:
    """A class may pass keywords on to its base class, so the defaults of its bases count too."""
    candidates = [vars(base).get("__init__") for base in reversed(getattr(function, "__mro__", ()))] or [function]
    signatures = map(inspect.signature, filter(inspect.isfunction, candidates))
    parameters = (parameter for signature in signatures for parameter in signature.parameters.values())
    return {parameter.name: parameter.default for parameter in parameters}


def _bracketed(opening: str, items: list[str], closing: str) -> str:
    line = f"{opening}{', '.join(items)}{closing}"
    if "\n" not in line and len(line) <= _WIDTH:
        return line
    return opening + "".join(f"\n{indented(item)}," for item in items) + f"\n{closing}"
