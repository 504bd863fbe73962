"""Add up the library's diagnostics over requests, although the objects that keep them may be rebuilt."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from cachebench.strategies.bundle import StrategyBundle

# These describe the conversation as it stands, so their peak is kept. All others count events.
_LEVELS = (
    "records_found",
    "records_in_conversation",
    "groups_",
    "user_messages_replaced",
    "user_summaries_in_conversation",
    "user_summary_tokens",
    "value_free_record_streak",
    "pin_disabled:",
)


class Tally:
    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()

    @contextmanager
    def counting(self, bundle: StrategyBundle) -> Iterator[None]:
        before = bundle.counters()
        try:
            yield
        finally:
            for name, count in bundle.counters().items():
                if name.startswith(_LEVELS):
                    self.counts[name] = max(self.counts[name], count)
                else:
                    self.counts[name] += max(count - before.get(name, 0), 0)
