"""What differs when a run comes from a deployment: where its files go, and how it is retried or continued."""

import tempfile
from pathlib import Path
from typing import Annotated, Any
from uuid import UUID

from prefect import get_client
from prefect.client.schemas.filters import FlowRunFilter, FlowRunFilterId
from prefect.client.schemas.objects import FlowRun
from prefect.context import FlowRunContext
from prefect.exceptions import ObjectNotFound
from prefect.runtime import deployment, flow_run
from pydantic import Field

from cachebench.errors import InputError, RunStopped
from cachebench.records.store import Store
from cachebench.run.conclusion import RunResult
from cachebench.run.plan import Plan
from cachebench.secrets import mask
from cachebench.settings.experiment import Operation

_HOME_FOLDER = "cachebench-runs"

ContinueRun = Annotated[
    str | None, Field(description="The ID of a deployed run that stopped. Only the trials that it lacks are bought.")
]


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


def identify_run(values: dict[str, Any], continue_run: str | None) -> tuple[str, dict[str, Any]]:
    """Return the id that this run's records carry, and its settings.

    A deployed run uses only the records with that id, in a folder of that name. So a retry resumes, since it keeps
    its id, and so does a run that continues another. The next scheduled run measures afresh.
    """
    continued = (continue_run or "").strip()
    if not deployment.id:
        if continued:
            raise InputError("continue_run is for deployments. Here the same parameters run only what is missing.")
        return str(flow_run.id), values
    if continued and Operation.parse({"fresh": values.get("fresh", False)}).fresh:
        raise InputError(
            "continue_run reuses another run's trials, and --fresh measures them all again: clear one of the two."
        )
    run_id = str(_first_of(continued).id if continued else flow_run.id)
    place = durable_location(values.get("results"))
    results = place if Store(place).is_one_file else f"{place.rstrip('/')}/{run_id}"
    return run_id, values | {"fresh": True, "results": results}


def check_earlier_attempts(plan: Plan) -> None:
    """Refuse a retry or a continuation that finds none of the work that it should go on from."""
    first_id, place = plan.cells[0].setup.run_id, mask(plan.cells[0].results)
    continues = first_id != str(flow_run.id)
    if not (continues or flow_run.run_count > 1) or len(plan.jobs) < plan.trials:
        return
    spends, planned = plan.billing.spends(), {cell.setup.cell.id for cell in plan.cells}
    if continues and spends and not any(spend.cell in planned for spend in spends):
        raise InputError(
            f"The run {first_id} in continue_run measured something else, so every trial would be bought. Copy that "
            "run and keep its other parameters, or clear continue_run to start afresh."
        )
    if any(cell.setup.calls_a_server for cell in plan.cells) and _has_completed_trials(first_id):
        raise RunStopped(
            f"The first attempt completed trials, but this worker finds none in {place}, and would pay for them "
            "again. Keep its other parameters, and run on the first worker or give `results` a place that all "
            "workers share."
        )
    # A run that its cap stopped before any trial has no records, but its message says to continue it.
    if continues and not spends and first_id not in _message_of(_first_of(first_id)):
        raise InputError(
            f"The run {first_id} in continue_run has no trial in {place}, so every trial would be bought. Give the "
            "ID of the run that stopped, or clear continue_run to start afresh."
        )


def advice_for(plan: Plan, result: RunResult) -> str:
    """Say how to go on from the UI. A retry cannot change a parameter, so a higher cap takes a new run."""
    if not (deployment.id and result.incomplete):
        return ""
    if result.cap_needed is None:
        return "Retry runs only what is missing."
    return (
        'To buy only what is missing, choose "Copy to new run", leave --fresh off, and set max_spend to '
        f"{result.cap_needed:g} and continue_run to {plan.cells[0].setup.run_id}"
    )


def _first_of(run_id: str) -> FlowRun:
    """Return the run `run_id` or, if that continues another, the first run of the chain."""
    with get_client(sync_client=True) as client:
        try:
            run = client.read_flow_run(UUID(run_id))
        except (ValueError, ObjectNotFound):
            raise InputError(f"continue_run must be the ID of a flow run, and {run_id!r:.60} is none.") from None
    earlier = (run.parameters.get("continue_run") or "").strip()
    return _first_of(earlier) if earlier else run


def _message_of(run: FlowRun) -> str:
    return (run.state and run.state.message) or ""


def _has_completed_trials(first_id: str) -> bool:
    with get_client(sync_client=True) as client:
        runs = FlowRunFilter(id=FlowRunFilterId(any_=[UUID(first_id), flow_run.id]))
        tasks = client.read_task_runs(flow_run_filter=runs)
    return any(task.state and task.state.is_completed() and task.name != "summary" for task in tasks)


def _work_pool_type() -> str:
    """Return the type of this run's work pool. A flow run by `serve` has none, and counts as `process`."""
    context = FlowRunContext.get()
    if not (context and context.flow_run and context.flow_run.work_pool_name):
        return "process"
    with get_client(sync_client=True) as client:
        return client.read_work_pool(context.flow_run.work_pool_name).type
