"""Turn sweeps such as `trigger-fraction=0.4,0.6` into the experiments that they stand for."""

import itertools
import math
from collections.abc import Iterable, Mapping, Sequence

from cachebench.analysis.tuning import Point
from cachebench.errors import InputError
from cachebench.settings.base import flag, normal_name, suggestion
from cachebench.settings.experiment import CellSettings, Experiment
from cachebench.settings.simulator import SimulatorSettings
from cachebench.settings.workload import SizeSettings, WorkloadSettings

type Sweeps = Sequence[str] | Mapping[str, Iterable[object]]

MAX_POINTS = 500

_SWEEPABLE = {*CellSettings.model_fields, *SimulatorSettings.model_fields}
# The user's circumstances rather than choices: each value gets a winner of its own.
_CIRCUMSTANCES = {
    *SizeSettings.model_fields,
    *WorkloadSettings.model_fields,
    *SimulatorSettings.model_fields,
    *("fill", "turn_gap", "tokenizer", "token_scale"),
} - {"max_output_tokens"}


def points_of(sweeps: Sweeps) -> list[Point]:
    """Return every combination of the swept values."""
    axes: dict[str, list[str]] = {}
    for given, values in _named_values(sweeps):
        name = normal_name(given).removeprefix("__")
        if name not in _SWEEPABLE:
            raise InputError(f"There is no setting {given!r} to sweep{suggestion(name, _SWEEPABLE)}.")
        if not values or name in axes:
            raise InputError(f"Sweep {flag(name)} once, with its values: --sweep {given}=A,B,C.")
        axes[name] = list(dict.fromkeys(values))
    if math.prod(map(len, axes.values())) > MAX_POINTS:
        raise InputError(f"The sweeps make over {MAX_POINTS} combinations: give fewer values.")
    return [dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values())]


def experiment_at(base: Experiment, point: Point, *, keep_size: bool) -> Experiment:
    """With `keep_size`, sweeping the window alone keeps the conversation's size, so that costs can be compared."""
    experiment = Experiment.parse(base.model_dump() | dict(point))
    if keep_size and "context_window" in point and "fill" not in point:
        fill = base.fill * base.context_window / experiment.context_window
        return Experiment.parse(experiment.model_dump() | {"fill": fill})
    return experiment


def circumstances_of(point: Point) -> Point:
    return {name: value for name, value in point.items() if name in _CIRCUMSTANCES}


def _named_values(sweeps: Sweeps) -> list[tuple[str, list[str]]]:
    if isinstance(sweeps, Mapping):
        pairs = [(name, _as_list(values)) for name, values in sweeps.items()]
    else:
        typed = (sweep.partition("=") for sweep in ([sweeps] if isinstance(sweeps, str) else sweeps))
        pairs = [(name, _as_list(values)) for name, _, values in typed]
    return [(name, [text for value in values if (text := str(value).strip())]) for name, values in pairs]


def _as_list(values: object) -> list[object]:
    if isinstance(values, str):
        return [*values.split(",")]
    return [*values] if isinstance(values, Iterable) else [values]
