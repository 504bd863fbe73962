"""cachebench advise"""

from pathlib import Path
from typing import Any

from cachebench.settings.base import Group, setting
from cachebench_cli.flags import Provider, takes_settings, with_provider
from cachebench_cli.presets import DEFAULTS, PRICES, Size, Transcript, all_but, refuse_unscripted
from cachebench_cli.run_options import RunOptions

_DEFAULTS = DEFAULTS | {"repeats": 3, "max_output_tokens": 512, "keep_last_tool_groups": 2}
_SAVING_WORTH_A_CHANGE = 0.05


class Advising(Group):
    """Advice."""

    size: Size = setting("mid", "The transcript's size.", common=True)


class AdviseOptions(Advising, Transcript, RunOptions):
    pass


@takes_settings(
    AdviseOptions, without=all_but("min_correctness", "wide", *PRICES), defaults=_DEFAULTS | {"context_window": None}
)
def command(provider: Provider = None, **flags: Any) -> int:
    """Replay the transcript on one model, and say whether compacting saves money. Facts are shown beside cost."""
    from cachebench.reference.plans import plan_transcript
    from cachebench.reference.transcript import TranscriptSource
    from cachebench.run.cell import CellPlan
    from cachebench_cli.running import measure_cell

    options = AdviseOptions.parse(_DEFAULTS | with_provider(flags, provider))
    refuse_unscripted(options.strategies)
    source = TranscriptSource(options.size, options.tokenizer, options.response_max_tokens, _SAVING_WORTH_A_CHANGE)

    def plan(run_id: str) -> CellPlan:
        results = str(Path(options.out, f"advise-{run_id[:8]}-trials.jsonl"))
        experiment = options.experiment.model_copy(update={"results": results, "turn_gap": options.turn_delay})
        given = "context_window" in flags
        return plan_transcript(
            experiment, source, run_id, window_given=given, needs_prices=True, offline=options.dry_run
        )

    return measure_cell(options, plan)
