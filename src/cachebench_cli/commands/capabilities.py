"""cachebench capabilities"""

from importlib.util import find_spec
from typing import Any

from cachebench.errors import InputError
from cachebench.settings.capabilities import CapabilitySettings
from cachebench.settings.output import Launching
from cachebench_cli.console import emit, say, warn
from cachebench_cli.flags import takes_settings


class CapabilityOptions(CapabilitySettings, Launching):
    pass


@takes_settings(CapabilityOptions, without=["dry_run"])
def command(**flags: Any) -> int:
    """Check how maf-compaction treats storage, media and rich results. Needs no credentials."""
    from cachebench.strategies import maf
    from cachebench.strategies.requirements import why_unusable

    if find_spec(maf.MODULE) is None:
        raise InputError(f"These scenarios check {maf.DISTRIBUTION}, which is not installed.")
    if reason := why_unusable(maf.DISTRIBUTION):
        warn(f"{reason}. Even if these scenarios pass, its strategies are left out of benchmarks.")
    from cachebench.capabilities.records import as_lines, collecting, run_scenario, tally

    options = CapabilityOptions.parse({"prefect": True} | flags)
    settings = options.only(CapabilitySettings)
    with collecting(settings.output) as records:
        records += (
            _through_the_flow(settings)
            if options.prefect
            else [run_scenario(one, settings) for one in settings.scenarios]
        )
    if settings.output is None:
        emit(as_lines(records))
    say(tally(records))
    return 0 if all(record["passed"] for record in records) else 1


def _through_the_flow(settings: CapabilitySettings) -> list[dict[str, Any]]:
    from cachebench_cli.prefect_server import prefect_server

    with prefect_server():
        from cachebench_flows.capabilities import CapabilitiesFailed, capabilities

        try:
            return list(capabilities(**settings.model_dump(exclude={"output"})))
        except CapabilitiesFailed as failure:
            return failure.records
