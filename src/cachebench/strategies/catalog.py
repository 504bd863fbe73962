"""Find strategies by name, and build them."""

from collections.abc import Sequence

from cachebench.errors import CachebenchError, InputError
from cachebench.settings.base import suggestion
from cachebench.settings.experiment import CEILINGS, CONTROL
from cachebench.settings.strategies import StrategySpec, built_in_specs
from cachebench.strategies import maf
from cachebench.strategies.crashes import StrategyCrashed
from cachebench.strategies.plugins import find_plugin
from cachebench.strategies.requirements import why_unusable
from cachebench_agent.strategy import StrategyBundle, StrategyContext

CATALOG = {name: spec for name, spec in built_in_specs().items() if not spec.baseline}
BASELINES = {name: spec for name, spec in built_in_specs().items() if spec.baseline}


def find(name: str) -> StrategySpec:
    if spec := built_in_specs().get(name):
        return spec
    if plugin := find_plugin(name):
        needed = maf.DISTRIBUTION if plugin.imports(maf.MODULE) else None
        return StrategySpec(
            name=name, description="A plug-in.", build=plugin, source_hash=plugin.fingerprint, requires=needed
        )
    hint = suggestion(name, built_in_specs())
    raise InputError(f"There is no strategy {name!r}{hint}: see `cachebench strategies`, or give file.py:build.")


def choose(names: Sequence[str], *, labelled: bool = False) -> list[StrategySpec]:
    """Expand `all`, put the control first whether or not it was named, and drop what `left_out` names."""
    asked = _asked_for(names, labelled)
    if not labelled and (ceilings := [spec.name for spec in asked if spec.name in CEILINGS]):
        raise InputError(f"{ceilings[0]} reads labels that only one workload has: add --workload memory.")
    usable = [spec for spec in asked if not why_unusable(spec.requires)]
    if len(usable) == 1 < len(asked):
        raise InputError(f"{' '.join(left_out(names))} No strategy remains to compare.")
    return usable


def left_out(names: Sequence[str]) -> list[str]:
    """Return a sentence for each reason why some of the named strategies cannot run here."""
    by_reason: dict[str, list[str]] = {}
    for spec in _asked_for(names, labelled=False):
        if reason := why_unusable(spec.requires):
            by_reason.setdefault(reason, []).append(spec.name)
    return [f"Left out {', '.join(rows)}: {reason}." for reason, rows in by_reason.items()]


def build_bundle(spec: StrategySpec, context: StrategyContext) -> StrategyBundle:
    try:
        built = spec.build(context)
        if isinstance(built, StrategyBundle):
            return built
        if spec.requires != maf.DISTRIBUTION and not _uses_maf(built):
            return StrategyBundle(built)
        # `choose` cannot see that a plug-in reaches the library through another module of its own.
        if reason := why_unusable(maf.DISTRIBUTION):
            raise InputError(f"{spec.name} cannot be measured here: {reason}.")
        from cachebench.strategies.maf.bundle import bundle_for

        return bundle_for(built, context)
    except CachebenchError:
        raise
    except ValueError as error:
        raise InputError(f"{spec.name} cannot be built with these settings: {error}") from None
    except Exception as error:
        raise StrategyCrashed(f"building it raised {type(error).__name__}: {error}") from error


def _uses_maf(strategy: object) -> bool:
    """Compositions, the framework's and the library's, list their parts as `strategies`."""
    if any(base.__module__.startswith(maf.MODULE) for base in type(strategy).__mro__):
        return True
    parts = getattr(strategy, "strategies", ())
    return isinstance(parts, list | tuple) and any(map(_uses_maf, parts))


def _asked_for(names: Sequence[str], labelled: bool) -> list[StrategySpec]:
    everything = [*CATALOG, *(BASELINES if labelled else ())]
    expanded = [known for name in names for known in (everything if name == "all" else [name])]
    return [find(name) for name in dict.fromkeys([CONTROL, *expanded])]
