"""cachebench summary"""

from functools import partial
from typing import Any

from cachebench_cli.flags import Provider, takes_settings, with_provider
from cachebench_cli.presets import DEFAULTS, PRICES, all_but, refuse_unscripted
from cachebench_cli.run_options import RunOptions

_DEFAULTS = DEFAULTS | {"filler_turns": 9, "filler_tokens": 5000, "context_window": 48_000, "answer_max_tokens": 800}


@takes_settings(
    RunOptions,
    without=all_but(*_DEFAULTS.keys() - {"fresh"}, "min_correctness", "show_answers", "wide", *PRICES),
    defaults=_DEFAULTS,
)
def command(provider: Provider = None, **flags: Any) -> int:
    """Send every turn of a scripted conversation, ask once for everything, and weigh cost against correctness."""
    from cachebench.reference.plans import plan_scripted
    from cachebench_cli.running import measure_cell

    options = RunOptions.parse(_DEFAULTS | with_provider(flags, provider))
    refuse_unscripted(options.strategies)
    return measure_cell(options, partial(plan_scripted, options.experiment, sends_turns=True, offline=options.dry_run))
