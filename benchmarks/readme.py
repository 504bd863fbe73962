"""The generated parts of the README."""

from benchmarks import digest_tables, fidelity_tables, log_tables, speed_tables
from benchmarks.tables import RESULTS


def headlines() -> str:
    lines = [
        f"**Saving.** {digest_tables.headline()}",
        f"**Bills.** {log_tables.headline()} See [bills](docs/bills.md).",
        f"**Forecast.** {fidelity_tables.headline()} See [fidelity](docs/fidelity.md).",
        f"**Speed.** {speed_tables.headline()} See [speed](docs/speed.md).",
    ]
    return "\n".join(f"- {line}" for line in lines)


def demo() -> str:
    lines = (RESULTS / "demo.txt").read_text().partition("\nNext:")[0].splitlines()
    left_out = ("token_budget", "anchored_", "context_window_", "selective", "tool_result", "user_summary", "USD per")
    return "```text\n" + "\n".join(line for line in lines if not line.startswith(left_out)) + "\n```"
