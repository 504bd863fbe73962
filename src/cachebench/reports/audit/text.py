"""An audit for a terminal."""

from collections.abc import Iterator, Sequence

from cachebench.reports.audit.outline import Outline, Saving, Share
from cachebench.reports.layout import command, paragraph, table

_WORST_SHOWN = 3
_FULL_BAR = 50


def render_text(outline: Outline) -> str:
    return "\n\n".join(filter(None, _blocks(outline))) + "\n"


def _blocks(outline: Outline) -> Iterator[str]:
    yield paragraph(outline.headline)
    yield paragraph(outline.scope)
    yield _shares(outline)
    worst = [(one.name, one.lost, one.cost, one.mostly) for one in outline.conversations if one.mostly]
    # One conversation is its own worst.
    yield _table(("Worst conversations", "lost", "of", "main cause"), worst[:_WORST_SHOWN] if len(worst) > 1 else [])
    yield _table(("Worst calls", "call", "lost", "tokens", "cause"), outline.calls[:_WORST_SHOWN])
    columns = [0, 1, 2, *[3] * outline.monthly, 4]
    headings = ("What if", "", "share", "a month", "conversations" * any(one.reach for one in outline.savings))
    rows = [[str(saving[column]) for column in columns] for saving in outline.savings]
    yield _table([headings[column] for column in columns], rows)
    yield "\n".join(paragraph(line, indent="  ") for line in _assumptions(outline.savings))
    yield "\n".join(paragraph(f"Note: {note}", indent="  ") for note in outline.notes)
    if outline.next_command:
        yield command(f"{outline.next_step}:", outline.next_command)


def _shares(outline: Outline) -> str:
    def rows(shares: Sequence[Share]) -> list[list[str]]:
        return [[one.label, one.cost, one.percent, "#" * round(one.fraction * _FULL_BAR)] for one in shares]

    sections = [("", rows(outline.parts)), *[("of that, lost to", rows(outline.losses))] * bool(outline.losses)]
    return "\n".join(table(("Where it went", "cost", "share", ""), sections)) if outline.parts else ""


def _assumptions(savings: Sequence[Saving]) -> Iterator[str]:
    """The sizes to compact at assume much the same, so the best one speaks for them."""
    kinds = set()
    for saving in savings:
        if (kind := saving.change.partition(" at ")[0]) not in kinds:
            kinds.add(kind)
            yield f"- {saving.change.capitalize()}: {saving.assumes}"


def _table(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    return "\n".join(table(headings, [("", rows)])) if rows else ""
