"""Recordings cannot be run live, so a result on them is confirmed on a generated conversation like them."""

from cachebench.records.schema import Cell

# What `trace` chooses from the recordings, which would not suit another conversation.
CHOSEN_FROM_RECORDINGS = frozenset({"max_output_tokens", "record_target_tokens"})

# A generated conversation needs room for its facts, which a short recording's window may not have.
_SMALLEST_WINDOW = {"planted": 16_000, "agentic": 60_000}
# Enough for strategies to act, and no more than it takes to overflow.
_LEAST_FILL, _MOST_FILL = 0.6, 1.33


def stand_in_for(cell: Cell) -> dict[str, object]:
    """Return the workload, window and fill that resemble the cell's recordings, or nothing if it describes none."""
    if "mostly_tool_calls" not in cell.workload:
        return {}
    window = cell.context_window
    workload = "agentic" if cell.workload["mostly_tool_calls"] and window >= _SMALLEST_WINDOW["agentic"] else "planted"
    return {
        "workload": workload,
        "context_window": max(window, _SMALLEST_WINDOW[workload]),
        "fill": round(min(max(cell.workload["peak_tokens"] / window, _LEAST_FILL), _MOST_FILL), 2),
    }
