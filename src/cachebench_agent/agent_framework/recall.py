"""What maf-compaction's record strategies need around them. Printed code imports this, so the name must stay."""

import warnings
from typing import Any

with warnings.catch_warnings():
    # Its version is checked against the one that was measured, which is the answer to this notice.
    warnings.filterwarnings("ignore", message="maf_compaction is experimental")
    import maf_compaction as maf

__all__ = ["Recall", "maf", "record_strategy_in"]


def record_strategy_in(strategy: Any) -> maf.ToolResultAnchoredSummarizationCompactionStrategy | None:
    """Return the part of `strategy` that replaces tool results with records, if it has one."""
    return maf.find_nested_strategy(strategy, maf.ToolResultAnchoredSummarizationCompactionStrategy)


class Recall(maf.ToolResultRecallMiddleware):
    """The middleware that asks the agent for a record when `strategy` needs one. `options` are its base class's."""

    def __init__(self, strategy: Any, **options: Any) -> None:
        if (records := record_strategy_in(strategy)) is None:
            raise ValueError(f"{type(strategy).__name__} writes no records, so it needs no Recall")
        self.gate, self._target_tokens = maf.RecallGate(), records.record_target_tokens
        super().__init__(
            arm=self.gate.arm,
            disarm=self.gate.disarm,
            reforce=records.take_reforce,
            trigger_fraction=records.trigger_fraction,
            **options,
        )

    def tool(self) -> Any:
        """Return the tool with which the agent writes a record."""
        return maf.make_recall_tool(self.gate, target_tokens=self._target_tokens)
