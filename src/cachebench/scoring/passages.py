"""Find the lines that a reply quotes from what the agent was shown, and tell whether a text still has them."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby

from cachebench.scoring.text import plain

# A line, after the margin that a viewer, a search, a diff or a quotation gives it.
_LINE = re.compile(r"^[ \t]*+(?:(?:[\w./-]++:)?\d++[:|\u2192 \t-]|[-+>])?+[ \t]*+(.*\S)?", re.MULTILINE)
_SHORTEST_LINE = 16
_SHORTEST_PASSAGE = 40


def lines_of(text: str) -> list[str]:
    """Return the lines that are long enough to be told apart, without their margins."""
    lines = _LINE.findall(plain(text))
    return [" ".join(words) for line in lines if len(line) >= _SHORTEST_LINE and len(words := line.split()) > 1]


def without_margin(line: str) -> str:
    return "".join(_LINE.findall(line))


def quoted_runs(lines: Sequence[str], shown: Mapping[str, str]) -> Iterator[tuple[str, ...]]:
    """Yield each run of `lines` that one text showed in that order. `shown` gives the squeezed text for each line."""
    for source, grouped in groupby(lines, shown.get):
        runs: list[list[str]] = [[]]
        position = 0
        for line in grouped if source else ():
            if (found := (source or "").find(line, position)) < 0:
                runs.append([])
                found = (source or "").find(line)
            runs[-1].append(line)
            position = found + len(line)
        yield from (tuple(run) for run in runs if sum(map(len, run)) >= _SHORTEST_PASSAGE)


def has_lines(text: str, lines: Sequence[str]) -> bool:
    """Whether a squeezed `text` has all of `lines`, in order."""
    position = 0
    for line in lines:
        if (position := text.find(line, position)) < 0:
            return False
        position += len(line)
    return True


def squeezed(text: str) -> str:
    """Return `text` in the form in which lines are looked for."""
    return " ".join(plain(text).split())
