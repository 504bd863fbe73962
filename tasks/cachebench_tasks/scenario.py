"""The task that runs one capability scenario."""

from prefect import task
from prefect.cache_policies import NO_CACHE

from cachebench.capabilities.records import CapabilityRecord, problems_of, run_scenario
from cachebench.errors import CachebenchError
from cachebench.settings.capabilities import CapabilitySettings


class ScenarioFailed(CachebenchError):
    def __init__(self, record: CapabilityRecord) -> None:
        super().__init__(problems_of(record))
        self.record = record


@task(name="scenario", task_run_name="{name}", cache_policy=NO_CACHE, persist_result=False)
def scenario(name: str, options: CapabilitySettings) -> CapabilityRecord:
    """Run one scenario. The task fails if any of its checks does."""
    record = run_scenario(name, options)
    if not record["passed"]:
        raise ScenarioFailed(record)
    return record
