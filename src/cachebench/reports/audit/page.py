"""An audit as one HTML file."""

from cachebench.reports.audit.outline import Outline
from cachebench.reports.audit.timeline import chart_of
from cachebench.reports.page import render_page
from cachebench.reports.table import Table


def render_html(outline: Outline) -> str:
    calls = [
        {"conversation": one.conversation, "call": one.call, "lost": one.lost, "tokens": one.tokens, "cause": one.why}
        for one in outline.calls
    ]
    return render_page(
        "audit.html",
        title="cachebench audit",
        audit=outline,
        timelines=[(one, chart_of(one.timeline.calls)) for one in outline.conversations],
        calls=Table("misses", "", calls),
        largest_saving=max((abs(one.fraction) for one in outline.savings), default=0) or 1,
    )
