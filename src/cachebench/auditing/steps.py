"""Compare each prompt of a conversation with the one before it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import fmean

from cachebench.auditing.breaks import Break, Place
from cachebench.auditing.calls import AuditedCall
from cachebench.auditing.history_breaks import CUTS, MainLine
from cachebench.auditing.opening_breaks import Opening, opening_breaks
from cachebench.traces.model import Trace

CACHE_OFF = Place("cache_off", "every request")

USUAL_TOKENS_PER_CHARACTER = 1 / 3.5


@dataclass(slots=True)
class AuditedStep:
    """A call, with the ways in which its prompt fails to begin with the previous one."""

    call: AuditedCall
    end: int
    """How many messages of the conversation came before its reply. Where the log does not say, the call's number."""
    tokens_per_character: float = USUAL_TOKENS_PER_CHARACTER
    opening_tokens: float = 0.0
    starts_turn: bool = True
    breaks: list[Break] = field(default_factory=list)


def shows_prompts(trace: Trace) -> bool:
    """Whether the log has what each call sent, and not only the conversation's messages."""
    # A log with prompts says for every call whether its prefix changed. Claude Code's says so only for a few.
    later = trace.calls[1:] or trace.calls
    return 2 * sum(call.prefix_changed is not None for call in later) > len(later)


def cache_is_off(calls: Sequence[AuditedCall]) -> bool:
    """Whether a cache that has to be asked for was never used."""
    return all(call.rules.sells_one_hour and not (call.cached or call.written) for call in calls)


def steps_of(trace: Trace, calls: Sequence[AuditedCall]) -> list[AuditedStep]:
    """Return a step for each call, or none if there can be no break."""
    cache_off = cache_is_off(calls)
    if shows_prompts(trace):
        steps = _compared(trace, calls)
    elif cache_off or any(call.compacted for call in calls):
        growth = fmean([call.input - call.previous for call in calls if call.input > call.previous > 0] or [0])
        steps = [AuditedStep(call, call.number) for call in calls]
        for step in steps:
            if step.call.compacted:
                step.breaks.append(_cut(step, growth))
    else:
        return []
    for step in steps if cache_off else ():
        asked = trace.calls[step.call.number - 1].cache_requested
        step.breaks.append(Break(CACHE_OFF, "marker_ignored" if asked else "no_marker"))
    return steps


def _compared(trace: Trace, calls: Sequence[AuditedCall]) -> list[AuditedStep]:
    line, steps = MainLine(trace.messages), list[AuditedStep]()
    openings, changed_at = [Opening.of(trace, trace.resumes or trace.calls[calls[0].number - 1])], [0]
    opening_size = openings[0].characters
    before = line.history_of(trace.resumes) if trace.resumes and trace.messages else None
    has_replies = any(call.reply is not None for call in trace.calls)
    for call in calls:
        logged = trace.calls[call.number - 1]
        if (opening := Opening.of(trace, logged)) != openings[-1]:
            openings.append(opening)
            changed_at.append(len(steps))
            opening_size = opening.characters
        history = line.history_of(logged) if trace.messages else None
        step = AuditedStep(call, history.end if history else steps[-1].end if steps else 0)
        steps.append(step)
        if history:
            sent = opening_size + history.characters - (logged.compaction.characters if logged.compaction else 0)
            step.tokens_per_character = call.input / max(sent, 1)
            step.starts_turn = not history.end or trace.messages[history.end - 1].role != "tool"
        step.opening_tokens = opening_size * step.tokens_per_character
        growth = 0.0
        if before and history:
            found = line.breaks(before, history, logged)
            step.breaks += [one._replace(offset=one.offset + opening_size) for one in found]
            growth = max(line.characters(before.end, history.end), 0) * step.tokens_per_character
        by_the_host = any(one.place.kind == "history_edit" for one in step.breaks)
        if call.compacted and not by_the_host:
            step.breaks = [*(one for one in step.breaks if one.place != CUTS), _cut(step, growth)]
        # A call with no reply failed or was abandoned, so it is no mistake if the next one leaves its question out.
        before = None if has_replies and logged.reply is None else history
    for index, one in opening_breaks(openings):
        steps[changed_at[index]].breaks.append(one)
    return steps


def _cut(step: AuditedStep, growth: float) -> Break:
    """Without the cut, the prompt would have been the previous one and `growth` more tokens."""
    removed = max(step.call.previous + growth - step.call.input, 0)
    return Break(CUTS, "cut", carried=removed / step.tokens_per_character, message=0)
