"""Hold the replay without compaction against what the recorded conversations were billed."""

from collections.abc import Iterable
from dataclasses import astuple, dataclass
from typing import Self

from cachebench.records.costs import cost_of_all
from cachebench.records.schema import Record

TOLERANCE = 0.05


@dataclass(frozen=True, slots=True)
class BillCheck:
    """Totals over the `conversations` that have usage, at the prices that they were replayed with.

    Where the client compacted, which it did in `compacted` of them, a replay without compaction must cost more. So
    the check ends at the first compaction. Up to there the bill was `checked_usd`, and the replay is `gap_usd` away.
    """

    conversations: int
    billed_usd: float
    replayed_usd: float
    compacted: int
    checked_usd: float
    gap_usd: float

    @classmethod
    def of(cls, record: Record) -> Self | None:
        if (bill := record.bill) is None or record.scores is None:
            return None
        calls = [call for call in record.calls if call.outcome == "ok"]
        replayed = cost_of_all([*calls, *record.unreplayed], record.prices.agent).total
        if bill.comparable_usd is None:
            return cls(1, bill.usd, replayed, 0, bill.usd, abs(replayed - bill.usd))
        comparable = cost_of_all(calls[: bill.comparable_calls], record.prices.agent).total
        return cls(1, bill.usd, replayed, 1, bill.comparable_usd, abs(comparable - bill.comparable_usd))

    @classmethod
    def total(cls, checks: Iterable[Self]) -> Self | None:
        """Gaps are added without their signs, so that errors in two conversations cannot cancel."""
        columns = [sum(column) for column in zip(*map(astuple, checks), strict=True)]
        return cls(*columns) if columns else None

    @property
    def error(self) -> float:
        """The gap, as a share of the bill that was checked."""
        return self.gap_usd / self.checked_usd if self.checked_usd else 0.0

    @property
    def passed(self) -> bool:
        return self.error <= TOLERANCE
