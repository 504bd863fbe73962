"""cachebench summary"""

from typing import Any

from cachebench_cli.flags import Provider, RunOptions, takes_settings, with_provider
from cachebench_cli.presets import DEFAULTS, PRICES, all_but, refuse_unscripted

_DEFAULTS = DEFAULTS | {"filler_turns": 9, "filler_tokens": 5000, "context_window": 48_000, "answer_max_tokens": 800}


@takes_settings(
    RunOptions,
    without=all_but(*_DEFAULTS.keys() - {"fresh"}, "min_correctness", "show_answers", "wide", *PRICES),
    defaults=_DEFAULTS,
)
def command(provider: Provider = None, **flags: Any) -> int:
    """Send every turn of a scripted conversation, ask once for everything, and weigh cost against correctness."""
    from cachebench.run.scripted import plan_scripted
    from cachebench_cli.output import print_report, show_texts
    from cachebench_cli.running import Launcher, exit_status, stored_records

    options = RunOptions.parse(_DEFAULTS | with_provider(flags, provider))
    refuse_unscripted(options.strategies)
    with Launcher(options.experiment, prefect=options.prefect) as launcher:
        cell = plan_scripted(options.experiment, launcher.run_id, sends_turns=True)
        conclusion = launcher.carry_out([cell])
    show_texts(stored_records([cell]), options)
    print_report(conclusion.report, options)
    return exit_status(conclusion.problem)
