"""Find the lines that a reply quotes from what the agent was shown, and tell whether a text still has them."""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby

from cachebench.scoring.text import plain

# What viewers, searches, diffs and quotations put before a line.
_MARGIN = re.compile(r"(?:[\w./-]++:)?\d++(?:[:|\u2192-]|\s)\s*+|[-+>]\s*+")
_SHORTEST_LINE = 16
_SHORTEST_PASSAGE = 40


def lines_of(text: str) -> list[str]:
    """Return the lines that are long enough to be told apart, without their margins."""
    stripped = (line.strip() for line in plain(text).split("\n"))
    bare = (line[margin.end() :] if (margin := _MARGIN.match(line)) else line for line in stripped)
    return [" ".join(words) for line in bare if len(line) >= _SHORTEST_LINE and len(words := line.split()) > 1]


def quoted_runs(lines: Sequence[str], shown: dict[str, int]) -> Iterator[tuple[int, tuple[str, ...]]]:
    """Yield each run of `lines` that one text showed, with that text's number. `shown` has it for each line."""
    for source, grouped in groupby(lines, shown.get):
        run = tuple(grouped)
        if source is not None and sum(map(len, run)) >= _SHORTEST_PASSAGE:
            yield source, run


def squeezed(text: str) -> str:
    """Return `text` in the form in which lines are looked for."""
    return " ".join(plain(text).split())
