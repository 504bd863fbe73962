"""The tables that follow a report on recorded conversations."""

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from cachebench.records.schema import Call, Record
from cachebench.reports.table import Table
from cachebench.secrets import mask
from cachebench.settings.experiment import CONTROL

if TYPE_CHECKING:
    from cachebench.traces.replay import Replay

_ROWS_SHOWN = 20


def replay_tables(replays: "Sequence[Replay]", records: Iterable[Record], *, show_facts: bool) -> list[Table]:
    """Describe the conversations, and set their recorded usage beside the control's among `records`."""
    controls = {
        record.seed: [call for call in record.calls if call.role == "agent" and call.outcome == "ok"]
        for record in records
        if record.strategy == CONTROL and record.scores
    }
    numbered = list(enumerate(replays, 1))
    rows = [_conversation(seed, replay, controls.get(seed)) for seed, replay in numbered]
    title = "The conversations. Where usage was recorded, the replay without compaction is set against it."
    facts = [{"conversation": f"#{seed}", "facts": mask(", ".join(_scored_facts(replay)))} for seed, replay in numbered]
    usage = [row for seed, replay in numbered if seed in controls for row in _usage(seed, replay, controls[seed])]
    return [
        Table("conversations", title, rows, shown=rows[:_ROWS_SHOWN]),
        *([Table("facts", "The facts that each needed.", facts)] if show_facts else []),
        Table("recorded_usage", "Usage as recorded, beside the simulator's prediction.", usage, shown=[]),
    ]


def _scored_facts(replay: "Replay") -> list[str]:
    return [fact.value for fact in replay.workload.facts if not fact.fresh]


def _conversation(seed: int, replay: "Replay", control: list[Call] | None) -> dict[str, object]:
    pairs = [(one, ours) for one, ours in zip(replay.calls, control or (), strict=False) if one.input]
    return {
        "conversation": f"#{seed}",
        "calls": len(replay.calls),
        "peak_tokens": replay.peak_tokens,
        "hidden_tokens": replay.hidden_tokens,
        "token_scale": replay.token_scale,
        "recorded_input": sum(one.input or 0 for one, _ in pairs) or None,
        "predicted_input": sum(ours.input or 0 for _, ours in pairs) or None,
        "facts": len(_scored_facts(replay)),
        "file": mask(replay.name),
    }


def _usage(seed: int, replay: "Replay", control: list[Call]) -> Iterator[dict[str, object]]:
    for number, (recorded, call) in enumerate(zip(replay.calls, control, strict=True), 1):
        if recorded.input is not None:
            inputs = {"recorded_input": recorded.input, "predicted_input": call.input}
            reads = {"recorded_cached": recorded.cached, "predicted_cached": call.cached}
            yield {"conversation": f"#{seed}", "call": number, **inputs, **reads}
