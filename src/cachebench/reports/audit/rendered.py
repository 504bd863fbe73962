"""An audit in each format."""

from collections.abc import Iterator
from dataclasses import asdict, fields
from typing import Self

from cachebench.auditing.calls import CAUSES
from cachebench.auditing.result import AuditResult
from cachebench.english import counted
from cachebench.reports.audit.outline import Section, breakdowns_of, outline_of
from cachebench.reports.audit.timeline import chart_of
from cachebench.reports.document import Block, Bullets, Code, Command, Heading
from cachebench.reports.layout import as_text
from cachebench.reports.markdown import as_markdown
from cachebench.reports.table import Table

_RANKED_IN_TEXT = 3
_RANKED_ON_THE_PAGE = 5


class Audit(AuditResult):
    """What some logs cost, and what to change. It has the JSON's keys as attributes, and None is unknown, never zero.

    `str` gives what the command would print.
    """

    @classmethod
    def of(cls, result: AuditResult) -> Self:
        return cls(**{part.name: getattr(result, part.name) for part in fields(result)})

    def __str__(self) -> str:
        return as_text(_document(self))

    def to_markdown(self) -> str:
        """Return what the command would print, as Markdown."""
        return as_markdown(_document(self), narrow=True)

    def to_html(self) -> str:
        """Return the page that `--html` writes."""
        from cachebench.reports.page import render_page

        charts = [chart_of(timeline) for timeline in self.timelines]
        return render_page(
            "audit.html", title="cachebench audit", audit=outline_of(self), charts=charts, most=_RANKED_ON_THE_PAGE
        )


def render_breakdown(audit: AuditResult, by: str) -> str:
    """Return one whole table of the text, which otherwise shows only its first rows."""
    outline = outline_of(audit)
    findings = [one for one in outline.advice if one.id in ("first", "findings")]
    sections = findings if by == "finding" else [one for one in breakdowns_of(audit) if one.id == by]
    return as_text([outline.headline, *(block for one in sections for block in _blocks(one, None))])


def render_csv(audit: AuditResult, by: str) -> str:
    from cachebench.reports.data import as_csv

    if by == "finding":
        return as_csv(map(asdict, audit.findings))
    if by != "conversation":
        return as_csv(map(asdict, audit.by[by]))
    rows = []
    for conversation in audit.conversations:
        row = asdict(conversation)
        lost = row.pop("lost_usd") or {}
        # The newer columns come last, so that a sheet that reads the older ones by position still works.
        newer = {key: row.pop(key) for key in ("name", "project")}
        rows.append(row | {f"lost_{cause}_usd": lost.get(cause) for cause in CAUSES} | newer)
    return as_csv(rows)


def _document(audit: AuditResult) -> Iterator[Block]:
    outline = outline_of(audit)
    yield from (outline.headline, outline.scope)
    for section in (*outline.advice, *outline.breakdowns, *outline.closing):
        yield from _blocks(section, _RANKED_IN_TEXT if section.ranked else None)


def _blocks(section: Section, most: int | None) -> Iterator[Block]:
    entries, rows = section.entries[:most], section.rows[:most]
    if rows:
        title = section.title + f" ({len(rows)} of {len(section.rows):,})" * (len(rows) < len(section.rows))
        details = any(row.detail for row in rows)
        cells = [
            {section.column or title: row.label, "cost": row.cost, "share": row.share}
            | ({"": row.detail} if details else {})
            for row in rows
        ]
        yield Table(section.id, title if section.column else "", cells)
    elif entries or section.steps:
        yield Heading(section.title)
    if section.id in ("first", "findings"):
        for entry in entries:
            quotes = (f"{when} {text}" for when, text in (("was:", entry.before), ("now:", entry.after)) if text)
            source = "\n".join(" ".join(quote.splitlines()) for quote in quotes)
            yield Code(entry.text, source) if source else entry.text
    else:
        yield Bullets([entry.text for entry in entries])
    if more := len(section.entries) - len(entries):
        yield f"To see {counted(more, 'smaller finding')} too, add --by finding."
    yield section.remark
    yield from (Command(f"{step.purpose}:", step.command) for step in section.steps)
