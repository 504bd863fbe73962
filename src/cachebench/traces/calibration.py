"""Size a replay to its recorded usage: a call's billed input is a hidden prefix plus a multiple of its visible text."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean

from cachebench.traces.model import TraceCall

# Real bills lie between 1 and 2. Far outside that, the usage is not of this text.
_SMALLEST_SCALE, _LARGEST_SCALE = 0.4, 4.0
# With less growth than this, the framing of a few messages would decide the scale.
_LEAST_GROWTH_TOKENS = 200
# A prompt that shrinks this much was compacted, whether or not the log says so.
_COMPACTED_BELOW = 0.6
# Some clients log a stream's first count of output tokens, and never its last.
_UNDER_LOGGED_BELOW = 0.7


@dataclass(frozen=True)
class TokenFit:
    """`scale` is billed tokens for each of ours. `hidden_tokens`, by our count, are what the log leaves out."""

    scale: float
    hidden_tokens: int


def calibrate(calls: Sequence[TraceCall], visible: Sequence[int]) -> TokenFit | None:
    """`visible` counts each call's prompt without compaction. Return None without usage that fits the text."""
    stretches = _between_compactions(calls, visible)
    if not stretches:
        return None
    seen = [ours - stretch[0][0] for stretch in stretches for ours, _ in stretch]
    billed = [theirs - stretch[0][1] for stretch in stretches for _, theirs in stretch]
    scale = sum(billed) / sum(seen) if max(seen) >= _LEAST_GROWTH_TOKENS and sum(seen) > 0 else 1.0
    scale = min(max(scale, _SMALLEST_SCALE), _LARGEST_SCALE)
    ours, theirs = (fmean(column) for column in zip(*stretches[0], strict=True))
    scale = round(min(scale, theirs / ours), 4)
    return TokenFit(scale, max(round(theirs / scale - ours), 0)) if scale >= _SMALLEST_SCALE else None


def undercounts_output(calls: Sequence[TraceCall], visible: Sequence[int]) -> bool:
    """Whether the log's output tokens are far fewer than those in the `visible` text of its replies."""
    written = sum(ours for call, ours in zip(calls, visible, strict=True) if call.output)
    return sum(call.output or 0 for call in calls) < _UNDER_LOGGED_BELOW * written


def first_compaction(calls: Sequence[TraceCall]) -> int | None:
    """Return the index of the first call whose prompt the client had compacted, whether or not the log says so."""
    return next((index for index, compacted in enumerate(_compactions(calls)) if index and compacted), None)


def _compactions(calls: Sequence[TraceCall]) -> Iterator[bool]:
    """Say of each call whether a compaction came just before it."""
    last = 0
    for call in calls:
        yield call.compacted or 0 < (call.input or 0) < _COMPACTED_BELOW * last
        last = call.input or last


def _between_compactions(calls: Sequence[TraceCall], visible: Sequence[int]) -> list[list[tuple[int, int]]]:
    stretches: list[list[tuple[int, int]]] = [[]]
    for call, ours, compacted in zip(calls, visible, _compactions(calls), strict=True):
        if compacted:
            stretches.append([])
        if call.input:
            stretches[-1].append((ours, call.input))
    return list(filter(None, stretches))
