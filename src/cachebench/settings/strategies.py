"""What a strategy declares about itself, and how the built-in declarations are found.

Every module in the two `specs` packages has a list `SPECS`. They are all imported for `--help`, so
they import the framework only inside their builders.
"""

import pkgutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache
from importlib import import_module
from typing import Any

from cachebench.settings.base import Group

_SPEC_PACKAGES = ("cachebench.strategies.specs", "cachebench.strategies.maf.specs")


@dataclass(frozen=True, kw_only=True)
class StrategySpec:
    name: str
    description: str
    # Takes a StrategyContext. Returns a compaction strategy, or a StrategyBundle if it needs more around it.
    build: Callable[[Any], Any]
    # The groups of settings that `build` reads. Each field becomes a flag, a TOML key and a form field.
    options: tuple[type[Group], ...] = ()
    # Raise it when the same settings would give other results. Stored trials of this row are then run again.
    revision: int = 1
    # The options most worth sweeping when the strategy narrowly fails, with values to try. The most useful is first.
    sweeps: Mapping[str, tuple[Any, ...]] = field(default_factory=dict, hash=False)
    summarizer: bool = False
    recall: bool = False
    # A distribution that must be installed, and must support the installed framework.
    requires: str | None = None
    # `all` includes a baseline only on the memory workload.
    baseline: bool = False
    # Strategies are listed and run in this order, then in the order of their files.
    position: int = 50
    # Set for a plug-in, which has no revision.
    source_hash: str | None = None

    @property
    def fingerprint(self) -> str | None:
        """What a record stores to tell versions of one strategy apart. A first revision stores nothing."""
        return self.source_hash or (f"rev{self.revision}" if self.revision > 1 else None)

    @property
    def option_names(self) -> list[str]:
        return [name for group in self.options for name in group.model_fields]


@cache
def built_in_specs() -> dict[str, StrategySpec]:
    specs: list[StrategySpec] = []
    for package in _SPEC_PACKAGES:
        for module in pkgutil.iter_modules(import_module(package).__path__):
            specs += import_module(f"{package}.{module.name}").SPECS
    refuse_duplicates("strategy", [spec.name for spec in specs])
    return {spec.name: spec for spec in sorted(specs, key=lambda spec: spec.position)}


def option_groups() -> tuple[type[Group], ...]:
    return tuple(dict.fromkeys(group for spec in built_in_specs().values() for group in spec.options))


def refuse_duplicates(kind: str, names: list[str]) -> None:
    if twice := sorted({name for name in names if names.count(name) > 1}):
        raise TypeError(f"The {kind} {twice[0]} is declared twice: rename one.")
