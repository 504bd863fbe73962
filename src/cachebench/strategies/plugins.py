"""The user's own strategies: `module:build`, `file.py:build` or an entry point, then any options: `:keep=8`."""

import ast
import hashlib
import importlib.util
import re
import sys
import threading
import tokenize
import traceback
import types
from collections import UserDict
from dataclasses import dataclass, replace
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

from agent_framework import CompactionStrategy
from pydantic import ValidationError

from cachebench.errors import InputError
from cachebench.settings.base import normal_name
from cachebench.strategies.crashes import StrategyCrashed
from cachebench_agent.strategy import StrategyBundle, StrategyContext

ENTRY_POINT_GROUP = "cachebench.strategies"

_loading = threading.RLock()
_OPTION = re.compile(r":([\w-]+)=([^:]*)")


class _Options(UserDict[str, str]):
    """Notes which options are read, so that a misspelt one is not ignored in silence."""

    def __init__(self, given: tuple[tuple[str, str], ...]) -> None:
        super().__init__(given)
        self.unread = set(self.data)

    def __getitem__(self, name: str) -> str:
        self.unread.discard(name)
        return self.data[name]


@dataclass(frozen=True)
class Plugin:
    """A builder that carries its own source, so that it runs as it was measured, on any worker."""

    path: str
    source: str
    attribute: str
    module: str = ""
    package: str = ""
    options: tuple[tuple[str, str], ...] = ()

    @property
    def fingerprint(self) -> str:
        return hashlib.sha256(self.source.encode()).hexdigest()[:10]

    def __call__(self, context: StrategyContext) -> CompactionStrategy | StrategyBundle:
        options = _Options(self.options)
        try:
            module = self._module()
            if not hasattr(module, self.attribute):
                raise InputError(f"{self.path} has no {self.attribute!r}: name a function that returns a strategy.")
            build = getattr(module, self.attribute)
            built: CompactionStrategy | StrategyBundle = build(replace(context, settings=options))
        except InputError:
            raise
        except (Exception, SystemExit) as error:
            if isinstance(error, ValidationError) and self.options:
                problem = error.errors()[0]
                raise InputError(f"{self.path}: {'.'.join(map(str, problem['loc']))}: {problem['msg']}.") from None
            raise StrategyCrashed(
                f"building it raised {type(error).__name__}: {error}{self.place_of(error)}"
            ) from error
        if options.unread:
            raise InputError(f"{self.path} reads no option {min(options.unread)!r}: check how it is spelt.")
        if not (callable(built) or isinstance(built, StrategyBundle)):
            raise StrategyCrashed(f"{self.attribute} returned {type(built).__name__}, which is not a strategy")
        return built

    def imports(self, module: str) -> bool:
        try:
            nodes = list(ast.walk(ast.parse(self.source)))
        except (SyntaxError, ValueError):
            return False
        names = [node.module or "" for node in nodes if isinstance(node, ast.ImportFrom)]
        names += [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
        return any(name.partition(".")[0] == module for name in names)

    def place_of(self, error: BaseException) -> str:
        """Name the last line of this plug-in that `error` passed through, if any."""
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == self.path]
        return f" ({Path(self.path).name}, line {lines[-1]})" if lines else ""

    def _module(self) -> types.ModuleType:
        name = f"cachebench_plugin_{self.fingerprint}"
        with _loading:
            if name not in sys.modules:
                if not self.package:
                    _make_importable(Path(self.path).parent)
                module = sys.modules[name] = types.ModuleType(name)
                module.__file__, module.__package__ = self.path, self.package
                vars(module)["print"] = _print_aside
                try:
                    exec(compile(self.source, self.path, "exec"), vars(module))
                except BaseException:
                    del sys.modules[name]
                    raise
            return sys.modules[name]


def find_plugin(name: str) -> Plugin | None:
    """Return the plug-in that `name` refers to, or None if it refers to none."""
    plugin = _without_options(_OPTION.sub("", name))
    options = tuple((normal_name(option), value) for option, value in _OPTION.findall(name))
    return plugin and replace(plugin, options=options)


def _without_options(name: str) -> Plugin | None:
    if ":" not in name:
        points = (one for one in entry_points(group=ENTRY_POINT_GROUP) if normal_name(one.name) == normal_name(name))
        point = next(points, None)
        return _from_module(point.module, point.attr) if point else None
    where, _, attribute = name.rpartition(":")
    return _from_file(Path(where).expanduser(), attribute) if where.endswith(".py") else _from_module(where, attribute)


def _from_module(module: str, attribute: str) -> Plugin:
    _make_importable(Path.cwd())
    importlib.invalidate_caches()
    try:
        spec = importlib.util.find_spec(module)
    except (ImportError, ValueError):
        spec = None
    if spec is None or not spec.origin or not spec.origin.endswith(".py"):
        raise InputError(f"There is no Python module {module!r} here: install it, or give its path as file.py:build.")
    return _from_file(Path(spec.origin), attribute, module, spec.parent or "")


def _from_file(path: Path, attribute: str, module: str = "", package: str = "") -> Plugin:
    try:
        with tokenize.open(path) as file:
            return Plugin(str(path.resolve()), file.read(), attribute, module, package)
    except (OSError, SyntaxError, UnicodeError) as error:
        raise InputError(f"The strategy file {path} cannot be read: {getattr(error, 'strerror', error)}.") from None


def _print_aside(*values: object, **options: Any) -> None:
    """Stdout is for results, which a program may be parsing."""
    print(*values, **{"file": sys.stderr, **options})


def _make_importable(folder: Path) -> None:
    """Last on the path, so that the user's files shadow no installed package."""
    if str(folder) not in sys.path:
        sys.path.append(str(folder))
