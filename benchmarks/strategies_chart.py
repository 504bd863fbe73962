"""Draw cost against steps kept, for each strategy across its settings, from the stored results."""

from pathlib import Path

import altair as alt

from benchmarks.digest_tables import kept_pct, settings_rows
from cachebench.reports.charts.drawing import BLUE, GREEN, GREY, ORANGE, PURPLE, VERMILION, as_svg, values

CHART = Path(__file__).parent.parent / "docs/evidence/strategies.svg"
# One setting that costs several times as much would squeeze all the others into a corner.
_DEAREST = 1.25


def draw() -> None:
    points = [
        {
            "strategy": name,
            "cost": row["cost"],
            "steps": kept_pct(row, "steps", ""),
            "fit": "overflows in some session" if row["overflows"] else "always fits",
        }
        for name, _, row in settings_rows()
        if row["cost"] <= _DEAREST
    ]
    colours = alt.Scale(range=[GREEN, GREY, BLUE, ORANGE, PURPLE, VERMILION, "#000000"])
    base = values(points).encode(
        x=alt.X("cost:Q", title="cost, over that of no compaction", scale=alt.Scale(zero=False)),
        y=alt.Y("steps:Q", title="steps with all that they need, %", scale=alt.Scale(zero=False)),
        color=alt.Color("strategy:N", sort=None, scale=colours, legend=alt.Legend(orient="right")),
    )
    shapes = alt.Shape("fit:N", scale=alt.Scale(range=["circle", "cross"]), legend=alt.Legend(orient="right"))
    chart = base.mark_line(strokeWidth=1.2) + base.mark_point(filled=True, size=70, opacity=1).encode(shape=shapes)
    CHART.write_text(as_svg(chart.properties(width=480, height=340)))


if __name__ == "__main__":
    draw()
