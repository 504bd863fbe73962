"""The figures of one conversation."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import PurePath

from cachebench.auditing.calls import CAUSES, AuditedCall, Cause, reports_reads
from cachebench.english import moment
from cachebench.traces.model import Trace

_NAME_LENGTH = 36


@dataclass(frozen=True, slots=True)
class AuditedConversation:
    """A conversation's tokens and dollars. None is unknown, never zero.

    `input_tokens` includes reads and writes, and `written_tokens` includes `written_1h_tokens`. The dollars
    leave out `unpriced_calls`, which have no usage or no known price.
    """

    id: str
    file: str
    format: str
    subagent: bool
    models: list[str]
    calls: int
    input_tokens: int | None
    cached_tokens: int | None
    written_tokens: int | None
    written_1h_tokens: int | None
    output_tokens: int | None
    peak_tokens: int | None
    compactions: int
    unpriced_calls: int
    usd: float | None
    predicted_usd: float | None
    lost_usd: dict[Cause, float] | None
    name: str
    """What its owner knows it by: when it began, its project, and its first words."""
    project: str | None


@dataclass(frozen=True, slots=True)
class CacheMiss:
    """A call that paid again for `tokens` of the previous prompt. `call` counts from 1 in its conversation."""

    conversation: str
    file: str
    call: int
    time: float | None
    model: str
    cause: Cause
    idle_seconds: float
    tokens: int
    lost_usd: float


def conversation_of(trace: Trace, calls: Sequence[AuditedCall], mask: Callable[[str], str]) -> AuditedConversation:
    recorded = reports_reads(trace)
    sizes = [call.input for call in trace.calls if call.input is not None]
    outputs = [call.output for call in trace.calls if call.output is not None]
    predicted = [call.predicted_usd for call in calls if call.predicted_usd is not None]
    id, file, project, title, *models = map(
        mask, [trace.id, trace.file, trace.project or "", trace.title or "", *trace.models]
    )
    return AuditedConversation(
        id=id,
        file=file,
        format=trace.format,
        subagent=trace.subagent,
        models=models,
        calls=len(trace.calls),
        input_tokens=sum(sizes) if sizes else None,
        cached_tokens=sum(call.cached or 0 for call in trace.calls) if recorded else None,
        written_tokens=sum(call.written or 0 for call in trace.calls) if recorded else None,
        written_1h_tokens=sum(call.written_1h or 0 for call in trace.calls) if recorded else None,
        output_tokens=sum(outputs) if outputs else None,
        peak_tokens=max(sizes, default=None),
        compactions=sum(call.compacted for call in trace.calls),
        unpriced_calls=len(trace.calls) - len(calls) - sizes.count(0),
        usd=sum(call.usd for call in calls) if recorded and calls else None,
        predicted_usd=sum(predicted) if calls and len(predicted) == len(calls) else None,
        lost_usd=lost_by_cause(calls) if recorded and calls else None,
        name=_name(trace, project, " ".join(title.split()), id if id != file else PurePath(file).name),
        project=project or None,
    )


def _name(trace: Trace, project: str, title: str, id: str) -> str:
    start = next((moment(call.time) for call in trace.calls if call.time is not None), "")
    words = (
        f'"{_shortened(title)}"' if title else _shortened(id.rpartition("/")[2] if id.startswith(trace.file) else id)
    )
    return " ".join(filter(None, (start, project and f"[{_shortened(project)}]", "sub-agent" * trace.subagent, words)))


def _shortened(text: str) -> str:
    return text if len(text) <= _NAME_LENGTH else f"{text[: _NAME_LENGTH - 3]}..."


def lost_by_cause(calls: Iterable[AuditedCall]) -> dict[Cause, float]:
    lost = dict.fromkeys(CAUSES, 0.0)
    for call in calls:
        if call.cause:
            lost[call.cause] += call.lost_usd
    return lost


def misses_of(trace: Trace, conversation: AuditedConversation, calls: Iterable[AuditedCall]) -> list[CacheMiss]:
    masked_models = dict(zip(trace.models, conversation.models, strict=True))
    return [
        CacheMiss(
            conversation=conversation.id,
            file=conversation.file,
            call=call.number,
            time=call.time,
            model=masked_models.get(call.model, ""),
            cause=call.cause,
            idle_seconds=call.idle,
            tokens=round(call.missed),
            lost_usd=call.lost_usd,
        )
        for call in calls
        if call.cause
    ]
