"""The user's own strategies: `module:build`, `file.py:build`, or an entry point."""

import ast
import hashlib
import importlib.util
import sys
import threading
import tokenize
import traceback
import types
from dataclasses import dataclass, fields
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

from agent_framework import CompactionStrategy

from cachebench.errors import InputError
from cachebench.settings.base import normal_name
from cachebench.strategies.context import StrategyContext
from cachebench.strategies.crashes import StrategyCrashed

ENTRY_POINT_GROUP = "cachebench.strategies"

_loading = threading.RLock()


@dataclass(frozen=True)
class Plugin:
    """A builder that carries its own source, so that it runs as it was measured, on any worker."""

    path: str
    source: str
    attribute: str
    module: str = ""
    package: str = ""

    @property
    def fingerprint(self) -> str:
        return hashlib.sha256(self.source.encode()).hexdigest()[:10]

    def __call__(self, context: StrategyContext) -> CompactionStrategy:
        public = StrategyContext(**{field.name: getattr(context, field.name) for field in fields(StrategyContext)})
        try:
            module = self._module()
            if not hasattr(module, self.attribute):
                raise InputError(f"{self.path} has no {self.attribute!r}: name a function that returns a strategy.")
            strategy: CompactionStrategy = getattr(module, self.attribute)(public)
        except InputError:
            raise
        except (Exception, SystemExit) as error:
            raise StrategyCrashed(
                f"building it raised {type(error).__name__}: {error}{self.place_of(error)}"
            ) from error
        if not callable(strategy):
            raise StrategyCrashed(f"{self.attribute} returned {type(strategy).__name__}, which is not a strategy")
        return strategy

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
    if ":" not in name:
        points = (point for point in entry_points(group=ENTRY_POINT_GROUP) if normal_name(point.name) == name)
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
