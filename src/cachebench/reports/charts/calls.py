"""One small chart for each strategy: its prompts call by call, numbered as `explain` numbers them."""

from collections.abc import Mapping
from itertools import accumulate
from typing import Any

import altair as alt

from cachebench.analysis.explanation import Explanation
from cachebench.reports.charts.drawing import BLUE, GREY, ORANGE, PURPLE, VERMILION, Chart, values
from cachebench.reports.escaping import for_terminal
from cachebench.settings.experiment import CONTROL

KEY = [
    "Blue is cached, orange fresh and purple a summarizer's call. The dashed line is the window.",
    "A triangle is a cache break, and a dot is where facts were lost. The dotted line is the control's cost.",
]

_WIDTH = 320


def call_charts(trials: Mapping[str, Explanation], window: int) -> list[Chart]:
    """All share their scales, so that they can be compared by eye."""
    series = {strategy: calls for strategy, trial in trials.items() if (calls := _series(trial))}
    every = [call for calls in series.values() for call in calls]
    if not every:
        return []
    x = alt.Scale(domain=[0.5, max(call["end"] for call in every)], nice=False)
    tokens = alt.Scale(domain=[0, max(window, *(call["input"] for call in every))])
    dollars = alt.Scale(domain=[0, max(call["spent"] for call in every) or 1])
    return [
        alt.vconcat(
            _prompts(calls, window, x, tokens).properties(title=alt.Title(for_terminal(strategy), limit=_WIDTH)),
            _spending(calls, series.get(CONTROL, []), x, dollars),
            spacing=6,
        )
        for strategy, calls in series.items()
    ]


def _series(trial: Explanation) -> list[dict[str, Any]]:
    breaks, losses = {one.call for one in trial.breaks}, {fact.left_at_call for fact in trial.lost}
    return [
        {
            "call": number,
            "start": number - 0.5,
            "end": number + 0.5,
            "zero": 0,
            "cached": 0 if call.role == "summarizer" else call.cached or 0,
            "input": call.input or 0,
            "colour": PURPLE if call.role == "summarizer" else ORANGE,
            "spent": spent,
            "broke": number in breaks,
            "lost": number in losses,
        }
        for number, (call, spent) in enumerate(zip(trial.record.calls, accumulate(trial.costs), strict=True), 1)
    ]


def _prompts(calls: list[dict[str, Any]], window: int, x: Any, tokens: Any) -> Chart:
    across = {"x": alt.X("start:Q", scale=x, axis=None), "x2": "end:Q"}
    axis = alt.Axis(format="~s", tickCount=3, title="prompt tokens", minExtent=38)
    bars = values(calls)
    cached = bars.mark_rect(color=BLUE).encode(y=alt.Y("zero:Q", scale=tokens, axis=axis), y2="cached:Q", **across)
    fresh = bars.mark_rect().encode(y="cached:Q", y2="input:Q", color=alt.Color("colour:N", scale=None), **across)
    limit = values([{"window": window}]).mark_rule(color="black", strokeDash=[5, 3]).encode(y="window:Q")
    marks = (
        values([call for call in calls if call[event]])
        .mark_point(shape=shape, color=colour, filled=True, size=25, opacity=1)
        .encode(x=alt.X("call:Q", scale=x, axis=None), y=alt.value(height))
        for event, shape, colour, height in (
            ("broke", "triangle-down", VERMILION, -14),
            ("lost", "circle", "black", -6),
        )
    )
    return alt.layer(cached, fresh, limit, *marks).properties(width=_WIDTH, height=110)


def _spending(calls: list[dict[str, Any]], control: list[dict[str, Any]], x: Any, dollars: Any) -> Chart:
    encoding = {
        "x": alt.X("call:Q", scale=x, axis=alt.Axis(title="call", tickCount=5, tickMinStep=1, grid=False)),
        "y": alt.Y("spent:Q", scale=dollars, axis=alt.Axis(title="USD so far", tickCount=3, minExtent=38)),
    }
    uncompacted = values(control).mark_line(color=GREY, strokeDash=[2, 2], strokeWidth=1.5).encode(**encoding)
    own = values(calls).mark_line(color="black").encode(**encoding)
    return alt.layer(uncompacted, own).properties(width=_WIDTH, height=65)
