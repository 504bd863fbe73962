"""Decide where a plan's trials run, and how many at once."""

import importlib.util
import os
from collections.abc import Sequence

from cachebench.errors import InputError
from cachebench.providers.routes import SIM
from cachebench.settings.experiment import Experiment
from cachebench.trial.setup import Setup

# Processes take seconds to start, and Prefect's take longer. They are used only if the conversations of all trials
# add up to this many tokens. Simulating a million takes about 7 s.
_WORTH_PROCESSES = 2_000_000
_WORTH_PREFECTS_PROCESSES = 10_000_000


def needs_prefect(experiment: Experiment) -> bool:
    return experiment.runner == "dask" or bool(experiment.concurrency_limit)


def check_runner(experiment: Experiment, *, prefect: bool) -> None:
    if not prefect and needs_prefect(experiment):
        raise InputError("--runner dask and --concurrency-limit are Prefect's, so they do not go with --no-prefect.")
    if experiment.runner == "dask" and importlib.util.find_spec("prefect_dask") is None:
        raise InputError("--runner dask needs an extra: in the checkout, run pip install '.[dask]'.")
    if experiment.dask_address and experiment.runner != "dask":
        raise InputError("--dask-address needs --runner dask too.")


def placed(experiment: Experiment, trials: Sequence[Setup], *, prefect: bool, store_is_shared: bool) -> Experiment:
    """Return `experiment` with its runner and its concurrency settled."""
    is_offline = not any(map(calls_a_server, trials))
    if experiment.runner == "auto":
        cores = min(usable_cores(), experiment.concurrency, len(trials))
        tokens = sum(trial.cell.context_window * (trial.cell.fill or 1) for trial in trials)
        large = tokens >= (_WORTH_PREFECTS_PROCESSES if prefect else _WORTH_PROCESSES)
        if large and cores > 1 and store_is_shared and is_offline:
            return experiment.model_copy(update={"runner": "processes", "concurrency": cores})
    elif experiment.runner != "threads":
        return experiment
    return experiment.model_copy(
        update={"runner": "threads", "concurrency": 1 if is_offline else experiment.concurrency}
    )


def calls_a_server(trial: Setup) -> bool:
    """Whether the trial calls a provider. If not, it is free and bound by the CPU, so threads do not speed it up."""
    return trial.agent.provider != SIM or trial.summarizer.provider != SIM


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
