"""Plan the cells of the scripted workloads."""

from cachebench.errors import UnlistedPrice
from cachebench.reference.scripted import ScriptedSource
from cachebench.reference.transcript import TranscriptSource
from cachebench.run.cell import CellPlan
from cachebench.run.plan import plan_cell
from cachebench.settings.experiment import Experiment
from cachebench.workloads.model import WorkloadSource


def plan_transcript(
    experiment: Experiment,
    source: TranscriptSource,
    run_id: str,
    *,
    window_given: bool,
    needs_prices: bool,
    offline: bool = False,
) -> CellPlan:
    window = experiment.context_window if window_given else source.window(experiment.max_output_tokens)
    sized = Experiment.parse(experiment.model_dump() | {"context_window": window})
    return _plan(sized, source, run_id, needs_prices=needs_prices, offline=offline)


def plan_scripted(experiment: Experiment, run_id: str, *, sends_turns: bool, offline: bool) -> CellPlan:
    """The planted-facts conversation, with three lookups of two codes and one question."""
    shape = {
        "tool_turns": 3,
        "markers_per_tool": 2,
        "tool_result_tokens": 600,
        "sweeping_question": True,
        "probe_repeats": 1,
    }
    shaped = Experiment.parse(experiment.model_dump() | shape | {"fill": 0})
    source = ScriptedSource(shaped.cell_settings, sends_turns)
    return _plan(shaped, source, run_id, needs_prices=sends_turns or offline, offline=offline)


def _plan(
    experiment: Experiment, source: WorkloadSource, run_id: str, *, needs_prices: bool, offline: bool
) -> CellPlan:
    """Plan the cell. A model with no listed price counts as free, unless the command prints costs or has a cap."""
    try:
        return plan_cell(experiment, run_id, source=source, offline=offline)
    except UnlistedPrice:
        if needs_prices or experiment.max_spend is not None:
            raise
    free = experiment.model_copy(update={"price_input": 0.0, "summarizer_price_input": 0.0})
    return plan_cell(free, run_id, source=source, offline=offline)
