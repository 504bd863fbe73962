"""What a scenario finds."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Outcome:
    configuration: dict[str, Any]
    observations: dict[str, Any]
    checks: dict[str, bool]
