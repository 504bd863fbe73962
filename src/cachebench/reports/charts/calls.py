"""One small chart for each strategy: its prompts call by call, and its cost as it mounts."""

from itertools import accumulate
from typing import Any

import altair as alt

from cachebench.analysis.breaks import conversation_calls
from cachebench.analysis.report import CellReport
from cachebench.records.costs import cost_of
from cachebench.records.schema import Record
from cachebench.reports.charts.drawing import BLUE, GREY, ORANGE, VERMILION, Chart, values
from cachebench.settings.experiment import CONTROL

_WIDTH = 250


def call_charts(report: CellReport) -> dict[str, Chart]:
    """All share their scales, so that they can be compared by eye."""
    series = {
        line.row.strategy: calls
        for line in report.lines
        if (record := report.samples.get(line.row.strategy)) and (calls := _series(report, record))
    }
    every = [call for calls in series.values() for call in calls]
    if not every:
        return {}
    window = report.cell.context_window
    x = alt.Scale(domain=[0, max(call["end"] for call in every)], nice=False)
    tokens = alt.Scale(domain=[0, max(window, *(call["input"] for call in every))])
    dollars = alt.Scale(domain=[0, max(call["spent"] for call in every) or 1])
    return {
        strategy: alt.vconcat(
            _prompts(calls, window, x, tokens).properties(title=alt.Title(_plain(strategy), limit=_WIDTH + 40)),
            _spending(calls, series.get(CONTROL, []), x, dollars),
            spacing=6,
        )
        for strategy, calls in series.items()
    }


def _series(report: CellReport, record: Record) -> list[dict[str, Any]]:
    seeding = [call for call in record.calls if call.phase == "conversation" and call.outcome == "ok"]
    spent = dict(zip(map(id, seeding), accumulate(cost_of(call, report.prices).total for call in seeding), strict=True))
    return [
        {
            "start": index,
            "end": index + 1,
            "zero": 0,
            "cached": call.cached or 0,
            "input": call.input or 0,
            "spent": spent[id(call)],
        }
        for index, call in enumerate(conversation_calls(record))
    ]


def _prompts(calls: list[dict[str, Any]], window: int, x: Any, tokens: Any) -> Chart:
    across = {"x": alt.X("start:Q", scale=x, axis=None), "x2": "end:Q"}
    axis = alt.Axis(format="~s", tickCount=3, title="prompt tokens", minExtent=38)
    cached = (
        values(calls).mark_rect(color=BLUE).encode(y=alt.Y("zero:Q", scale=tokens, axis=axis), y2="cached:Q", **across)
    )
    fresh = values(calls).mark_rect(color=ORANGE).encode(y="cached:Q", y2="input:Q", **across)
    limit = values([{"window": window}]).mark_rule(color=VERMILION, strokeDash=[5, 3]).encode(y="window:Q")
    return alt.layer(cached, fresh, limit).properties(width=_WIDTH, height=95)


def _spending(calls: list[dict[str, Any]], control: list[dict[str, Any]], x: Any, dollars: Any) -> Chart:
    encoding = {
        "x": alt.X("end:Q", scale=x, axis=alt.Axis(title="call", tickCount=5, tickMinStep=1, grid=False)),
        "y": alt.Y("spent:Q", scale=dollars, axis=alt.Axis(title="USD so far", tickCount=3, minExtent=38)),
    }
    uncompacted = values(control).mark_line(color=GREY, strokeDash=[2, 2], strokeWidth=1.5).encode(**encoding)
    return alt.layer(uncompacted, values(calls).mark_line(color="black").encode(**encoding)).properties(
        width=_WIDTH, height=65
    )


def _plain(text: str) -> str:
    return "".join(character if character.isprintable() else "?" for character in text)
