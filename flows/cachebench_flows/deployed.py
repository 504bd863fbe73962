"""What differs when a run comes from a deployment: where its records go, and what a retry may assume."""

from pathlib import Path

from prefect import get_client
from prefect.client.schemas.filters import FlowRunFilter, FlowRunFilterId
from prefect.runtime import flow_run

from cachebench.errors import RunStopped
from cachebench.run.plan import Plan


def results_of_this_run(results: str | None) -> str:
    """A retry keeps the flow run's id, and so resumes. The next scheduled run has another, and starts afresh."""
    # A worker's own working directory is temporary.
    place = results or str(Path.home() / "cachebench-runs")
    one_file = place.lower().endswith(".jsonl") and "://" not in place
    return place if one_file else f"{place.rstrip('/')}/{flow_run.id}"


def refuse_to_pay_twice(plan: Plan) -> None:
    """Stop a retry that cannot see the records of trials that Prefect saw complete."""
    if flow_run.run_count < 2 or len(plan.jobs) < plan.trials:
        return
    with get_client(sync_client=True) as client:
        earlier = client.read_task_runs(flow_run_filter=FlowRunFilter(id=FlowRunFilterId(any_=[flow_run.id])))
    if any(run.state and run.state.is_completed() and " seed " in run.name for run in earlier):
        raise RunStopped(
            f"The first attempt completed trials, but this worker finds none in {plan.cells[0].results}, and would "
            "pay for them again. Retry on the first worker, or give `results` a place that all workers share."
        )
