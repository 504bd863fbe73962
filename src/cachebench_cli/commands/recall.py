"""cachebench recall"""

from typing import Any

from cachebench_cli.flags import Provider, RunOptions, takes_settings, with_provider
from cachebench_cli.presets import DEFAULTS, PRICES, all_but, refuse_unscripted

_DEFAULTS = DEFAULTS | {"filler_turns": 6, "filler_tokens": 4000, "answer_max_tokens": 800}


@takes_settings(RunOptions, without=all_but(*_DEFAULTS.keys() - {"fresh"}, "show_answers", *PRICES), defaults=_DEFAULTS)
def command(provider: Provider = None, **flags: Any) -> int:
    """Compact a scripted conversation turn by turn, then ask the model once for everything."""
    from cachebench.reports.outline import title_of
    from cachebench.reports.replayed import recall_table
    from cachebench.run.scripted import plan_scripted
    from cachebench_cli.output import print_tables, show_texts
    from cachebench_cli.running import Launcher, exit_status, stored_records

    options = RunOptions.parse(_DEFAULTS | with_provider(flags, provider))
    refuse_unscripted(options.strategies)
    with Launcher(options.experiment, prefect=options.prefect) as launcher:
        cell = plan_scripted(options.experiment, launcher.run_id, sends_turns=False)
        conclusion = launcher.carry_out([cell])
    records = list(stored_records([cell]))
    show_texts(records, options)
    measured = cell.setup.cell
    print_tables(
        [recall_table(records)], options.format, opening=[title_of(measured)], data={"evidence": measured.evidence}
    )
    return exit_status(conclusion.problem)
