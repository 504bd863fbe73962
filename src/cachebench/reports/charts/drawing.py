"""Colours, and turning a chart into a picture without a browser or a network."""

from typing import Any

import altair as alt
import vl_convert

from cachebench.reports.escaping import for_terminal

type Chart = Any

# Okabe and Ito's palette, which stays distinct under the common kinds of colour blindness.
BLUE, PURPLE, ORANGE, VERMILION, GREEN, GREY = "#0072B2", "#CC79A7", "#E69F00", "#D55E00", "#009E73", "#6b7280"


def values(rows: list[dict[str, Any]]) -> Chart:
    """Start a chart on `rows`. Control characters in their text would make the SVG invalid."""
    safe = [{key: for_terminal(item) if isinstance(item, str) else item for key, item in row.items()} for row in rows]
    return alt.Chart({"values": safe})


def as_svg(chart: Chart) -> str:
    return vl_convert.vegalite_to_svg(_specification(chart), allowed_base_urls=[])


def as_png(chart: Chart) -> bytes:
    return vl_convert.vegalite_to_png(_specification(chart), scale=2, allowed_base_urls=[])


def as_pdf(chart: Chart) -> bytes:
    return vl_convert.vegalite_to_pdf(_specification(chart), allowed_base_urls=[])


def _specification(chart: Chart) -> dict[str, Any]:
    text = {"labelFontSize": 12, "titleFontSize": 12, "titleFontWeight": "normal"}
    style = {
        "font": "Helvetica, Arial, sans-serif",
        "view": {"stroke": None},
        "axis": {**text, "gridColor": "#eceef1", "labelOverlap": True},
        "legend": {**text, "orient": "top", "title": None, "labelLimit": 300},
        "title": {"anchor": "start", "fontSize": 13},
        "header": text,
    }
    return {**chart.to_dict(validate=False), "config": style}
