"""A map of which facts survived under which strategy."""

from collections import Counter

import altair as alt

from cachebench.analysis.report import CellReport, RankedRow
from cachebench.reports.charts.drawing import BLUE, Chart, values

_MOST_FACTS = 80
_GONE = "#fdf0d5"


def survival_map(report: CellReport) -> Chart | None:
    """Conversations of the user's own share no facts, so there it shows those that some strategy lost."""
    lines = [line for line in report.lines if line.row.by_seed]
    missing = {line.row.strategy: _missing(report, line) for line in lines}
    if report.ranking.seeds_are_alike:
        facts = list(dict.fromkeys(fact for record in report.samples.values() for fact in record.facts))
    else:
        facts = [fact for fact, _ in sum(missing.values(), Counter()).most_common()]
    facts = facts[:_MOST_FACTS]
    if not facts:
        return None
    cells = [
        {
            "strategy": strategy,
            "fact": fact,
            "kept": 100 * (1 - lost[fact] / (len(line.row.by_seed) if report.ranking.seeds_are_alike else 1)),
        }
        for line, (strategy, lost) in zip(lines, missing.items(), strict=True)
        for fact in facts
    ]
    scale = alt.Scale(domain=[0, 100], range=[_GONE, BLUE], interpolate="lab")
    chart = values(cells).mark_rect(stroke="white", strokeWidth=1)
    return chart.encode(
        x=alt.X("fact:N", sort=None, title=None, axis=alt.Axis(labelFontSize=10, labelOverlap=False, labelLimit=150)),
        y=alt.Y("strategy:N", sort=None, title=None, axis=alt.Axis(labelOverlap=False, labelLimit=220)),
        color=alt.Color("kept:Q", scale=scale, legend=alt.Legend(title="% of seeds that kept it", gradientLength=140)),
    ).properties(width=alt.Step(13), height=alt.Step(17))


def _missing(report: CellReport, line: RankedRow) -> Counter[str]:
    alike, several = report.ranking.seeds_are_alike, len(report.ranking.seeds) > 1
    return Counter(
        fact.id if alike else f"{f'#{seed} ' * several}{fact.value}"
        for seed, (first, *_) in line.row.results.items()
        for fact in first.missing
    )
