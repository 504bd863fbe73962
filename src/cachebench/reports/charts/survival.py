"""A map of which facts survived under which strategy."""

from collections import Counter

import altair as alt

from cachebench.analysis.explanation import Explanation
from cachebench.analysis.report import CellReport
from cachebench.analysis.row import Row
from cachebench.reports.charts.drawing import BLUE, Chart, values

_MOST_FACTS = 70
_GONE = "#fdf0d5"


class Survival:
    """Gathers a cell's trials. Where seeds share no facts, it shows those most often lost."""

    def __init__(self, report: CellReport) -> None:
        self._report = report
        self._scored: Counter[Row] = Counter()
        self._lost: dict[Row, Counter[str]] = {}
        self._first_seed: tuple[int, dict[str, str]] | None = None

    def add(self, row: Row, explanation: Explanation) -> None:
        record = explanation.record
        if record.scores is None:
            return
        shared = not self._report.scored_during_the_work
        self._scored[row] += 1
        lost = {fact.id if shared else f"#{record.seed} {fact.value}" for fact in explanation.lost}
        self._lost.setdefault(row, Counter()).update(lost)
        if self._first_seed is None or record.seed < self._first_seed[0]:
            self._first_seed = record.seed, record.facts

    def chart(self) -> Chart | None:
        shared = not self._report.scored_during_the_work
        if shared:
            names = self._first_seed[1] if self._first_seed else {}
        else:
            names = {fact: fact for fact, _ in sum(self._lost.values(), Counter[str]()).most_common()}
        cells = [
            {
                "strategy": row.strategy,
                "fact": name,
                "kept": 100 * (1 - self._lost[row][fact] / (self._scored[row] if shared else 1)),
            }
            for row in self._report.rows
            if row in self._lost
            for fact, name in list(names.items())[:_MOST_FACTS]
        ]
        if not cells:
            return None
        scale = alt.Scale(domain=[0, 100], range=[_GONE, BLUE], interpolate="lab")
        legend = alt.Legend(title="% of seeds that kept it" if shared else "lost (0) or kept (100)", gradientLength=140)
        facts = alt.Axis(labelFontSize=10, labelOverlap=False, labelLimit=150)
        chart = values(cells).mark_rect(stroke="white", strokeWidth=1)
        return chart.encode(
            x=alt.X("fact:N", sort=None, title=None, axis=facts),
            y=alt.Y("strategy:N", sort=None, title=None, axis=alt.Axis(labelOverlap=False, labelLimit=220)),
            color=alt.Color("kept:Q", scale=scale, legend=legend),
        ).properties(width=alt.Step(13), height=alt.Step(17))
