"""What differs when a run comes from a deployment: where its files go, and how it is retried or continued."""

import tempfile
from dataclasses import replace
from pathlib import Path
from uuid import UUID

from prefect import get_client
from prefect.client.schemas.filters import FlowRunFilter, FlowRunFilterId
from prefect.context import FlowRunContext
from prefect.exceptions import ObjectNotFound
from prefect.runtime import flow_run

from cachebench.errors import InputError, RunStopped
from cachebench.records.store import Store
from cachebench.run.execution import RunResult
from cachebench.run.plan import Plan
from cachebench.secrets import mask

_HOME_FOLDER = "cachebench-runs"


def in_home_folder(path: str | Path = "") -> str:
    return str(Path.home() / _HOME_FOLDER / path)


def durable_location(place: str | None) -> str:
    """Return where to write, so that it outlasts the run. A worker deletes a temporary working directory."""
    store, working, home = Store(place or "."), Path.cwd().resolve(), Path.home().resolve()
    if not store.is_shared:
        raise InputError(f"{store.name} would be gone when this run ends: give a folder, or the URL of a bucket.")
    if store.is_local and not Path(place or ".").is_absolute() and (kind := _work_pool_type()) != "process":
        raise InputError(
            f"A {kind} work pool does not keep a run's disk, so the results would be lost: give the URL of a bucket, "
            "or the absolute path of a mounted volume."
        )
    if not place:
        return in_home_folder()
    is_temporary = working.is_relative_to(Path(tempfile.gettempdir()).resolve()) and not home.is_relative_to(working)
    if store.is_local and is_temporary and (path := Path(store.path).resolve()).is_relative_to(working):
        return in_home_folder(path.relative_to(working))
    return place


def results_of_run(results: str | None, run_id: str) -> str:
    """A retry keeps the run's id, and so resumes. The next scheduled run has another, and starts afresh."""
    place = durable_location(results)
    return place if Store(place).is_one_file else f"{place.rstrip('/')}/{run_id}"


def run_to_continue(given: str | None) -> str | None:
    """Return the id under which the records of the flow run `given` are stored. It may itself continue another."""
    if not (given or "").strip():
        return None
    with get_client(sync_client=True) as client:
        try:
            run = client.read_flow_run(UUID(str(given).strip()))
        except (ValueError, ObjectNotFound):
            raise InputError(f"continue_run must be the ID of a flow run, and {given!r:.60} is none.") from None
    return run_to_continue(run.parameters.get("continue_run")) or str(run.id)


def refuse_to_pay_twice(plan: Plan) -> None:
    """Stop a retry or a continuation that cannot see the records of trials that Prefect saw complete."""
    first = plan.cells[0].setup.run_id
    if (flow_run.run_count < 2 and first == str(flow_run.id)) or len(plan.jobs) < plan.trials:
        return
    with get_client(sync_client=True) as client:
        runs = FlowRunFilter(id=FlowRunFilterId(any_=[UUID(first), flow_run.id]))
        earlier = client.read_task_runs(flow_run_filter=runs)
    if any(run.state and run.state.is_completed() and " seed " in run.name for run in earlier):
        raise RunStopped(
            f"The first attempt completed trials, but this worker finds none in {mask(plan.cells[0].results)}, and "
            "would pay for them again. Keep its other parameters, and run on the first worker or give `results` a "
            "place that all workers share."
        )


def with_advice(result: RunResult, plan: Plan) -> RunResult:
    """Say how to go on from the UI. A retry cannot change a parameter, so a higher cap takes a new run."""
    if result.cap_needed is not None:
        advice = (
            f'To buy only what is missing, choose "Copy to new run", and set max_spend to {result.cap_needed:g} '
            f"and continue_run to {plan.cells[0].setup.run_id}"
        )
    elif result.incomplete:
        advice = "Retry runs only what is missing."
    else:
        return result
    return replace(result, problem=f"{result.problem} {advice}")


def _work_pool_type() -> str:
    """A served flow has no pool, and runs as a process."""
    context = FlowRunContext.get()
    if not (context and context.flow_run and context.flow_run.work_pool_name):
        return "process"
    with get_client(sync_client=True) as client:
        return client.read_work_pool(context.flow_run.work_pool_name).type
