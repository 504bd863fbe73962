"""Recordings cannot be run live, so a result on them is confirmed on a generated conversation like them."""

import math

from cachebench.records.schema import Cell
from cachebench.settings.experiment import CellSettings

# What `trace` chooses from the recordings, which would not suit another conversation.
CHOSEN_FROM_RECORDINGS = frozenset({"max_output_tokens", "record_target_tokens"})

# A generated conversation needs room for its facts, which a short recording's window may not have.
_SMALLEST_WINDOW = {"planted": 16_000, "agentic": 60_000}
# Enough for strategies to act, and no more than it takes to overflow.
_LEAST_FILL, _MOST_FILL = 0.6, 1.33
# The instructions and tool results grow with a generated conversation. Any longer, and they would crowd the budget.
_MOST_BUDGETS = {"planted": 4, "agentic": 2}
# Under a budget the conversation fits the window, with room for the closing questions.
_FILL_WITH_A_BUDGET = 0.8
# A cut pays over the calls that follow it, so a small budget must not be used up in a few long turns.
_FEWEST_TURNS_IN_A_BUDGET = 16


def stand_in_for(cell: Cell) -> dict[str, object]:
    """Return the workload, window, budget and sizes that resemble the cell's recordings, if it has any."""
    if "mostly_tool_calls" not in cell.workload:
        return {}
    budget = cell.settings.get("budget")
    recorded = min(budget or cell.context_window, cell.context_window)
    agentic = cell.workload["mostly_tool_calls"] and recorded >= _SMALLEST_WINDOW["agentic"]
    workload = "agentic" if agentic else "planted"
    size = max(recorded, _SMALLEST_WINDOW[workload])
    growth = max(cell.workload["peak_tokens"] / recorded, _LEAST_FILL)
    if not budget:
        return {"workload": workload, "context_window": size, "fill": round(min(growth, _MOST_FILL), 2)}
    # It outgrows the budget as the recordings did, as far as the generator and the model's window allow.
    room = max(_FILL_WITH_A_BUDGET * cell.context_window, _MOST_FILL * size)
    tokens = min(growth * size, _MOST_BUDGETS[workload] * size, room)
    window = max(2 * size, 1000 * math.ceil(tokens / _FILL_WITH_A_BUDGET / 1000))
    stand_in = {"workload": workload, "context_window": window, "budget": size, "fill": round(tokens / window, 2)}
    if not agentic:
        usual = CellSettings.model_fields["filler_tokens"].default
        stand_in["filler_tokens"] = min(size // _FEWEST_TURNS_IN_A_BUDGET, usual)
    return stand_in
