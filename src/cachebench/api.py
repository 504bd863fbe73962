"""A function for each command. Keywords are the command's flags, with underscores.

docs/reference/python.md describes them.

Each imports what it needs when it is called, so that reading logs or records never loads the agent framework.
"""

from __future__ import annotations

import os
import warnings
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from cachebench.errors import InputError
from cachebench.secrets import mask
from cachebench.settings.audit import AuditSettings
from cachebench.settings.experiment import Experiment
from cachebench.settings.gate import CheckOptions, ExplainOptions
from cachebench.settings.prices import Reading
from cachebench.settings.traces import TraceExperiment
from cachebench.settings.tuning import TuneSettings

if TYPE_CHECKING:
    from cachebench.reports.audit.rendered import Audit
    from cachebench.reports.check import CheckResult
    from cachebench.reports.explain import ExplainResult
    from cachebench.results import Results, TuneResult
    from cachebench.run.sweeps import Sweeps

type Location = str | os.PathLike[str]


def audit(*paths: Location, **settings: Any) -> Audit:
    """Say what broke the cache in some logs, where the money went, and what a change would save."""
    from cachebench.auditing.audit import audit_logs
    from cachebench.reports.audit.rendered import Audit

    return Audit.of(audit_logs(_locations(paths), AuditSettings.parse(settings), _warn))


def trace(*paths: Location, fact: str | Iterable[str] = (), **settings: Any) -> Results:
    """Replay recorded conversations under each strategy. `fact` names values that must stay in the prompt."""
    from cachebench.reports.replays import replay_tables
    from cachebench.results import results_of
    from cachebench.run.launcher import Launcher
    from cachebench.run.shipping import code_for_winner
    from cachebench.run.tracing import Traces

    options = TraceExperiment.parse({"strategies": "all"} | _in_process(settings))
    given = options.model_fields_set
    traces = Traces.read(
        _locations(paths), options.only(Experiment), options, facts=_texts(fact), given=given, warn=_warn
    )
    launcher = Launcher(traces.experiment, _warn)
    plan = traces.plan(traces.experiment, launcher.run_id)
    run = launcher.carry_out([plan])
    tables = replay_tables(traces.source.replays, plan.stored(), show_facts=options.show_facts)
    return results_of(run.report, run.problem, tables, code_for_winner(plan, run.report))


def benchmark(provider: str = "sim", **settings: Any) -> Results:
    """Run `cachebench live` in this process, without Prefect."""
    from cachebench.results import results_of
    from cachebench.run.launcher import Launcher
    from cachebench.run.plan import plan_cell
    from cachebench.run.shipping import code_for_winner

    experiment = Experiment.parse({"provider": provider} | _in_process(settings))
    launcher = Launcher(experiment, _warn)
    plan = plan_cell(experiment, launcher.run_id)
    run = launcher.carry_out([plan])
    return results_of(run.report, run.problem, code=code_for_winner(plan, run.report))


def tune(*paths: Location, sweep: Sweeps = (), fact: str | Iterable[str] = (), **settings: Any) -> TuneResult:
    """Find the cheapest setting that fits and keeps the facts, on recorded conversations or else on the workload.

    `sweep` maps each setting to the values to try.
    """
    from cachebench.results import tune_result_of
    from cachebench.run import tuning
    from cachebench.run.launcher import Launcher

    found = tuning.tune(
        TuneSettings.parse(_in_process(settings)),
        sweep,
        paths=_locations(paths) if paths else (),
        facts=_texts(fact),
        launch=lambda experiment: Launcher(experiment, _warn),
        say=lambda _: None,
        warn=_warn,
    )
    return tune_result_of(found)


def read_results(*paths: Location, **settings: Any) -> Results:
    """Run `cachebench report`. Keywords are its price flags and its bars."""
    from cachebench.reports.reading import read_report
    from cachebench.results import results_of

    return results_of(
        read_report([os.fspath(path) for path in paths], Reading.parse(settings), _warn, allow_empty=True)
    )


def check(*paths: Location, **settings: Any) -> CheckResult:
    """Hold one strategy's stored results to limits or a baseline. The result is false if the check failed."""
    from cachebench.reports import check

    return check.check(_locations(paths), CheckOptions.parse(_as_flags_give(settings)), _warn)


def explain(*paths: Location, **settings: Any) -> ExplainResult:
    """Walk one stored trial call by call: its cache breaks, its lost facts, and where the money went."""
    from cachebench.reports import explain

    return explain.explain(_locations(paths), ExplainOptions.parse(settings), _warn)


def _locations(paths: tuple[Location, ...]) -> list[str]:
    if not paths or not all(isinstance(path, str | os.PathLike) for path in paths):
        raise InputError("Give each file or folder as an argument of its own, and at least one.")
    return [os.fspath(path) for path in paths]


def _texts(given: str | Iterable[str]) -> list[str]:
    return [given] if isinstance(given, str) else list(given)


def _as_flags_give(settings: Mapping[str, Any]) -> dict[str, Any]:
    return {name: os.fspath(value) if isinstance(value, os.PathLike) else value for name, value in settings.items()}


def _in_process(settings: Mapping[str, Any]) -> dict[str, Any]:
    # Not auto: new processes would import the caller's script again, and so run it again.
    return {"runner": "threads", **_as_flags_give(settings)}


def _warn(text: str) -> None:
    warnings.warn(mask(text), skip_file_prefixes=(os.path.dirname(__file__),))  # noqa: PTH120
