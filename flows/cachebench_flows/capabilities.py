"""The capabilities flow: a task for each scenario, and no credentials."""

from contextlib import suppress
from typing import Annotated

from prefect import flow, get_run_logger, unmapped
from prefect.artifacts import create_table_artifact
from prefect.runtime import deployment

from cachebench.capabilities.records import CapabilityRecord, collecting, problems_of, tally
from cachebench.errors import CachebenchError
from cachebench.settings.base import Positive
from cachebench.settings.capabilities import CapabilitySettings, HistoryMode, Scenario, SessionMode
from cachebench_flows.deployed import durable_location
from cachebench_flows.form import Form, described
from cachebench_tasks import scenario as tasks


class CapabilitiesFailed(CachebenchError):
    def __init__(self, records: list[CapabilityRecord]) -> None:
        super().__init__(tally(records))
        self.records = records


@flow(name="capabilities", persist_result=False)
def capabilities(
    scenario: Annotated[Scenario, described(CapabilitySettings, "scenario")] = "all",
    stream: Annotated[bool, described(CapabilitySettings, "stream")] = False,
    session_mode: Annotated[SessionMode, described(CapabilitySettings, "session_mode")] = "restart",
    history_mode: Annotated[HistoryMode, described(CapabilitySettings, "history_mode")] = "replay",
    media_tokens: Annotated[Positive, described(CapabilitySettings, "media_tokens")] = 1024,
    output: Annotated[str | None, described(CapabilitySettings, "output")] = None,
) -> list[CapabilityRecord]:
    """Check how maf-compaction treats session storage, media and rich tool results."""
    modes = {"stream": stream, "session_mode": session_mode, "history_mode": history_mode}
    with Form(CapabilitySettings, CapabilitySettings.model_fields).rewording_errors():
        options = CapabilitySettings.parse({"scenario": scenario, "media_tokens": media_tokens, **modes})
    if output and deployment.id:
        output = durable_location(output)
        get_run_logger().info("The results go to %s", output)
    with collecting(output) as records:
        for future in tasks.scenario.map(options.scenarios, unmapped(options)):
            try:
                records.append(future.result())
            except tasks.ScenarioFailed as failure:
                records.append(failure.record)
    rows = [
        {
            "scenario": one["scenario"],
            "passed": one["passed"],
            "checks": len(one["checks"]),
            "problems": problems_of(one),
        }
        for one in records
    ]
    with suppress(Exception):  # A failing API must not lose the results.
        create_table_artifact(rows, key="capabilities", description=tally(records))
    if not all(record["passed"] for record in records):
        raise CapabilitiesFailed(records)
    return records
