"""cachebench replay"""

import json
import re
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any, get_args

from pydantic import Field

from cachebench.errors import InputError
from cachebench.settings.base import Count, Group, Share, normal_name, setting
from cachebench_cli.console import say
from cachebench_cli.flags import takes_settings
from cachebench_cli.presets import PRICES, Size, Transcript, all_but, refuse_unscripted
from cachebench_cli.run_options import RunOptions

_DEFAULTS = {
    "strategies": "none,context_window,truncation,tool_result",
    "repeats": 1,
    "max_output_tokens": 512,
    "concurrency": 1,
}


class Replaying(Group):
    """Replay."""

    providers: str = setting("azure", "PROVIDER[:MODEL] for each provider, with commas between.", common=True)
    sizes: str = setting("mid", f"Any of {', '.join(get_args(Size))}, with commas between.", common=True)
    keep_tool_groups: Count = setting(2, "Tool calls that tool compaction leaves whole.")
    cache_read_ratio: Share = setting(0.25, "What a cached token counts as in eff_in.")
    no_cost: bool = setting(False, "Leave out eff_in.")
    prompt_cache_key: bool = setting(True, "Has no effect: a key is always sent where a provider routes by one.")
    run_id: Annotated[str, Field(pattern=r"^\w[\w.-]{0,99}$")] | None = setting(
        None, "Names the files; the same id resumes. Default: the time.", common=True
    )


class ReplayOptions(Replaying, Transcript, RunOptions):
    pass


@takes_settings(
    ReplayOptions,
    without={"provider", *all_but("keep_last_groups", "summarizer_provider", *PRICES)},
    defaults=_DEFAULTS | {"context_window": None},
)
def command(**flags: Any) -> int:
    """Replay a scripted transcript, and compare the reusable prefix with what providers really cache."""
    from cachebench.reference.tables import replay_summary, replay_tables, replay_turns
    from cachebench.reports.data import as_csv
    from cachebench.reports.wording import spent_if_priced
    from cachebench_cli.output import print_tables, writing
    from cachebench_cli.running import CommandLauncher, exit_status, stored_records

    options = ReplayOptions.parse(_DEFAULTS | flags)
    refuse_unscripted(options.strategies, summarizer_allowed=True)
    name = options.run_id or datetime.now(UTC).strftime("%Y%m%d-%H%M%S")
    stem = Path(options.out, f"{name}-dry-run" if options.dry_run else name)
    with CommandLauncher(options.experiment, prefect=False if options.dry_run else options.prefect) as launcher:
        results = f"memory://dry-run-{launcher.run_id}" if options.dry_run else f"{stem}-trials.jsonl"
        cells = _cells(options, results, launcher.run_id, window_given="context_window" in flags)
        conclusion = launcher.carry_out(cells)
    records = list(stored_records(cells))
    rows = replay_summary(records, None if options.no_cost else options.cache_read_ratio, local_only=options.dry_run)
    turns = (turn for record in records for turn in replay_turns(record, local_only=options.dry_run))
    with writing("--out"):
        stem.parent.mkdir(parents=True, exist_ok=True)
        Path(f"{stem}-records.jsonl").write_text("".join(json.dumps(turn) + "\n" for turn in turns), encoding="utf-8")
        Path(f"{stem}-summary.csv").write_text(as_csv(rows), encoding="utf-8")
    spent = spent_if_priced(conclusion.report, dry_run=options.dry_run)
    print_tables(list(replay_tables(rows, dry_run=options.dry_run)), options.format, closing=spent)
    say(f"Wrote {stem}-records.jsonl and {stem}-summary.csv")
    return exit_status(conclusion.problem, f"The same command with --run-id {name} runs what is missing.")


def _cells(options: ReplayOptions, results: str, run_id: str, *, window_given: bool) -> list[Any]:
    from dataclasses import replace

    from cachebench.reference.plans import plan_transcript
    from cachebench.reference.transcript import SIZES, TranscriptSource
    from cachebench.run.forecast import on_the_simulator

    sizes, providers = [normal_name(size) for size in _listed(options.sizes)], _listed(options.providers)
    if not sizes or not providers or set(sizes) - SIZES.keys():
        raise InputError(f"Give --providers at least one provider, and --sizes any of {', '.join(SIZES)}.")
    shared = {"results": results, "keep_last_tool_groups": options.keep_tool_groups, "turn_gap": options.turn_delay}
    cells = []
    for provider in providers:
        # A dry run needs no model, so a provider may be named without one.
        spec = f"{provider}:any" if options.dry_run and ":" not in provider and provider != "sim" else provider
        experiment = options.experiment.model_copy(update={**shared, "provider": spec})
        for size in sizes:
            source = TranscriptSource(size, options.tokenizer, options.response_max_tokens)
            cell = plan_transcript(
                experiment, source, run_id, window_given=window_given, needs_prices=False, offline=options.dry_run
            )
            cells.append(replace(cell, setup=on_the_simulator(cell.setup, experiment)) if options.dry_run else cell)
    return cells


def _listed(names: str) -> list[str]:
    return list(dict.fromkeys(filter(None, re.split(r"\s*,\s*", names.strip()))))
