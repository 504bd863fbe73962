"""What Digest carries from one call of a conversation to the next, and where that is kept."""

import threading
from collections import OrderedDict
from dataclasses import asdict, dataclass, field
from typing import Any, Self

from cachebench_agent.cut import Cut
from cachebench_agent.tokens import Calibration

SESSION_KEY = "cachebench_digest"
_REMEMBERED_CALLS = 2_000


@dataclass
class State:
    last_call: float | None = None
    left_by_cut: int = 0
    """The tokens of messages that the last cut left."""
    avoidable_cost: float = 0.0
    """What has been paid, since the last cut, to read tokens that a cut would have removed."""
    cut_loses_fixed_part: bool = False
    """Whether the last cut also took the instructions and tools out of the cache."""
    calibration: Calibration = field(default_factory=Calibration)
    cut: Cut | None = None

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_dict(cls, saved: dict[str, Any]) -> Self:
        cut = Cut(**saved["cut"]) if saved["cut"] else None
        parts: dict[str, Any] = {"calibration": Calibration(**saved["calibration"]), "cut": cut}
        return cls(**saved | parts)


class RecentStates:
    """The state after each recent call, by a hash of its history, for callers that bring no lasting session."""

    def __init__(self) -> None:
        self._states: OrderedDict[int, dict[str, Any]] = OrderedDict()
        self._lock = threading.Lock()

    def get(self, history: int) -> dict[str, Any] | None:
        return self._states.get(history)

    def put(self, history: int, saved: dict[str, Any]) -> None:
        with self._lock:
            self._states[history] = saved
            if len(self._states) > _REMEMBERED_CALLS:
                self._states.popitem(last=False)
