"""cachebench recall"""

from functools import partial
from typing import Any

from cachebench_cli.flags import Provider, takes_settings, with_provider
from cachebench_cli.presets import DEFAULTS, PRICES, all_but, refuse_unscripted
from cachebench_cli.run_options import RunOptions

_DEFAULTS = DEFAULTS | {"filler_turns": 6, "filler_tokens": 4000, "answer_max_tokens": 800}


@takes_settings(RunOptions, without=all_but(*_DEFAULTS.keys() - {"fresh"}, "show_answers", *PRICES), defaults=_DEFAULTS)
def command(provider: Provider = None, **flags: Any) -> int:
    """Compact a scripted conversation turn by turn, then ask the model once for everything."""
    from cachebench.analysis.report import Report
    from cachebench.reference.plans import plan_scripted
    from cachebench.reference.tables import recall_table
    from cachebench.reports.wording import spent_if_priced, title_of
    from cachebench.run.cell import CellPlan
    from cachebench_cli.output import print_tables
    from cachebench_cli.running import measure_cell, stored_records

    options = RunOptions.parse(_DEFAULTS | with_provider(flags, provider))
    refuse_unscripted(options.strategies)

    def show(plan: CellPlan, report: Report) -> None:
        print_tables(
            [recall_table(list(stored_records([plan])))],
            options.format,
            opening=[title_of(plan.setup.cell)],
            closing=spent_if_priced(report),
            data={"evidence": plan.setup.cell.evidence},
        )

    plan = partial(plan_scripted, options.experiment, sends_turns=False, offline=options.dry_run)
    return measure_cell(options, plan, show=show)
