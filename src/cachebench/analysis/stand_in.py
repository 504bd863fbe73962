"""Recordings cannot be run live, so a result on them is confirmed on a generated conversation like them."""

from cachebench.records.schema import Cell

# What `trace` chooses from the recordings, which would not suit another conversation.
CHOSEN_FROM_RECORDINGS = frozenset({"max_output_tokens", "record_target_tokens"})

# A generated conversation needs room for its facts, which a short recording's window may not have.
_SMALLEST_WINDOW = {"planted": 16_000, "agentic": 60_000}
# Enough for strategies to act, and no more than it takes to overflow.
_LEAST_FILL, _MOST_FILL = 0.6, 1.33


def stand_in_for(cell: Cell) -> dict[str, object]:
    """Return the workload, window, budget and fill that resemble the cell's recordings, if it has any."""
    if "mostly_tool_calls" not in cell.workload:
        return {}
    budget = cell.settings.get("budget")
    size = min(budget or cell.context_window, cell.context_window)
    workload = "agentic" if cell.workload["mostly_tool_calls"] and size >= _SMALLEST_WINDOW["agentic"] else "planted"
    fill = min(max(cell.workload["peak_tokens"] / size, _LEAST_FILL), _MOST_FILL)
    size = max(size, _SMALLEST_WINDOW[workload])
    if not budget:
        return {"workload": workload, "context_window": size, "fill": round(fill, 2)}
    # The conversation outgrows the budget, and still fits the window.
    return {"workload": workload, "context_window": 2 * size, "budget": size, "fill": round(fill / 2, 2)}
