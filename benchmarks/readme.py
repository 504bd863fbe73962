"""The generated parts of the README."""

from benchmarks import digest_tables, fidelity_tables, log_tables, speed_tables
from benchmarks.tables import RESULTS


def headlines() -> str:
    lines = [
        f"**Saving.** {digest_tables.headline()}",
        f"**Bills.** {log_tables.headline()} See [bills](docs/evidence/bills.md).",
        f"**Forecast.** {fidelity_tables.headline()} See [fidelity](docs/evidence/fidelity.md).",
        f"**Speed.** {speed_tables.headline()} See [speed](docs/evidence/speed.md).",
    ]
    return "\n".join(f"- {line}" for line in lines)


def finding() -> str:
    return _excerpt("demo-audit.txt", "These logs cost", "1. Line")


def demo() -> str:
    return _excerpt("demo.txt", "SIMULATED", "-- winner", "VERDICT")


def _excerpt(output: str, *phrases: str) -> str:
    """Quote the first paragraph that holds each phrase, from what `make bench-demo` stored."""
    paragraphs = (RESULTS / output).read_text().split("\n\n")
    quoted = [next(text for text in paragraphs if phrase in text) for phrase in phrases]
    return "```text\n" + "\n\n".join(quoted) + "\n```"
