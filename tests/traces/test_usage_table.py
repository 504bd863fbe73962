"""A table of usage reads the same however a spreadsheet or an editor saved it."""

import csv
import io
import json
from datetime import UTC, datetime, timedelta, timezone

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from cachebench.errors import InputError
from cachebench.traces.model import TraceCall
from cachebench_agent.conversation import Usage
from tests.traces.layouts import lines
from tests.traces.reading import inputs, read

COUNTS = ["input_tokens", "cached_tokens", "written_tokens", "written_1h_tokens", "output_tokens"]
HEADER = ["conversation_id", "timestamp", "model", *COUNTS, "compacted"]
ROWS = [
    ("a", datetime(2026, 6, 7, 1, 50, 30, tzinfo=UTC), "gpt-5.5", 20_375, 0, 20_000, 0, 526, False),
    ("a", datetime(2026, 6, 7, 13, 5, 0, tzinfo=UTC), "gpt-5.5", 1_031_069, 2_432, 0, 0, 1_000, True),
    ("b", datetime(2026, 6, 29, 0, 1, 1, tzinfo=UTC), "claude-opus-4-5", 999, 1, 900, 800, 0, False),
]
NUMBERS = [
    str,
    *(lambda n, mark=mark: f"{n:,}".replace(",", mark) for mark in ",. '\u00a0\u202f"),
    "{:.1f}".format,
    "{:.3f}".format,
    "{:,.2f}".format,
    lambda n: f"{n:_.2f}".replace(".", ",").replace("_", "."),
    "{:.6E}".format,
    " {} ".format,
]
DATES = [
    *(
        lambda moment, form=form: moment.strftime(form)
        for form in (
            *("%Y-%m-%dT%H:%M:%SZ", "%Y-%m-%d %H:%M:%S UTC", "%Y/%m/%d %H:%M:%S", "%d.%m.%Y %H:%M:%S"),
            *("%d/%m/%Y %H:%M:%S", "%m/%d/%Y %I:%M:%S %p", "%m/%d/%y %H:%M:%S", "%d-%m-%Y %H:%M:%S"),
            *("%b %d, %Y, %I:%M:%S %p", "%d %B %Y %H:%M:%S", "%a, %d %b %Y %H:%M:%S GMT", "%d-%b-%y %H:%M:%S"),
            *("%Y%m%d%H%M%S", "%Y-%m-%d %I:%M:%S %p", "%Y-%m-%d %H:%M:%S,000", "%d/%m/%Y, %H:%M:%S"),
        )
    ),
    lambda moment: moment.astimezone(timezone(timedelta(hours=2))).isoformat(),
    lambda moment: f"{moment.timestamp():.0f}",
    lambda moment: f"{moment.timestamp() * 1000:,.0f}",
    lambda moment: f"{moment.timestamp() / 86_400 + 25_569:.9f}".replace(".", ","),
]
FLAGS = [("0", "1"), ("FALSE", "TRUE"), ("", "yes"), ("0.0", "1.0")]
HEADINGS = [str, str.upper, lambda name: name.replace("_", " ").title(), lambda name: name.title().replace("_", "")]


def saved(number=str, date=DATES[0], flag=FLAGS[0], heading=str, separator=",", above=(), below=(), order=1):
    text = io.StringIO()
    rows = [[own, date(moment), model, *map(number, counts), flag[was]] for own, moment, model, *counts, was in ROWS]
    csv.writer(text, delimiter=separator).writerows([*above, list(map(heading, HEADER)), [], *rows[::order], *below])
    return text.getvalue()


def assert_is_the_table(content):
    traces, told = read("usage.csv", content)
    got = [(trace.id, call) for trace in sorted(traces, key=lambda one: one.id) for call in trace.calls]
    expected = [
        (own, TraceCall(at.timestamp(), model, Usage(*counts), compacted=was)) for own, at, model, *counts, was in ROWS
    ]
    assert (got, traces[0].format, told) == (expected, "usage-table", "")


@pytest.mark.parametrize("options", [{"number": one} for one in NUMBERS] + [{"date": one} for one in DATES])
def test_numbers_and_dates_may_be_spelled_in_any_way(options):
    assert_is_the_table(saved(**options))


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=60)
@given(
    st.builds(
        saved,
        *map(st.sampled_from, (NUMBERS, DATES, FLAGS, HEADINGS, ",;\t|")),
        above=st.sampled_from([[], [["Usage, June"], []], [["Exported", "today"]]]),
        below=st.sampled_from([[], [["Total", "", "", "1052443"]], [[""] * 9, HEADER], [["Made by our gateway"]]]),
        order=st.sampled_from([1, -1]),
    ),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_a_table_reads_the_same_however_it_was_saved(content, encoding):
    assert_is_the_table(content.encode(encoding))


@pytest.mark.parametrize(
    ("content", "mention"),
    [
        ("timestamp,input_tokens\n06/07/2026 10:00,5", "line 2: '06/07/2026 10:00'.*day or the month first"),
        ("timestamp,input_tokens\n13/07/2026 10:00,5\n07/13/2026 10:00,5", "line 3.*line 2 has the day first"),
        ("timestamp,input_tokens\n2026-06-07,5\n2026-06-08,5", "no time of day"),
        ("timestamp,input_tokens\n10:00:00,5", "not a date with a time"),
        ("timestamp,input_tokens\n1.78E+09,5", "not a date with a time"),
        ("model,input_tokens\nm,20.5", "line 2: '20.5' under input_tokens is not a whole number"),
        ("model,input_tokens\nm,-5", "not a whole number"),
        ("model,input_tokens\nm,20,375", "3 cells under 2 headings"),
        ("input_tokens,cached_tokens\n5,600", "name it uncached_input_tokens"),
        ("input_tokens,written_tokens,written_1h_tokens\n50,5,6", "more than written_tokens"),
        ("input_tokens,compacted\n5,maybe", "neither 1 nor 0"),
        ("input_tokens,Input Tokens\n5,6", "two columns named input_tokens"),
        ("model,input_tokens\n", "no rows"),
        ("num_model_requests,input_tokens\n1,5\n120,900000", "line 3.*sums several calls"),
    ],
    ids=lambda value: value[-20:],
)
def test_what_is_ambiguous_or_wrong_is_named(content, mention):
    with pytest.raises(InputError, match=rf"usage\.csv.*{mention}"):
        read("usage.csv", content)


@pytest.mark.parametrize(
    "content",
    [
        "input_tokens,cache_read_input_tokens,cache_creation_input_tokens\n10,60,30",
        "uncached_input_tokens,cached_tokens,cache_write_5m_tokens,cache_write_1h_tokens\n10,60,20,10",
        "Model,Input,Cache read,Cache write,Output\nm,100,60,30,1",
        json.dumps([{"promptTokens": 100, "cachedTokens": 60, "cacheWriteTokens": 30}]),
        lines([{"model": "m", "usage": {"prompt_tokens": 100, "cached_tokens": 60, "cache_write_tokens": 30}}]),
    ],
    ids=range(5),
)
def test_columns_may_have_the_names_that_providers_use(content):
    (trace,), _ = read("usage.txt", content)
    assert [(call.input, call.cached, call.written) for call in trace.calls] == [(100, 60, 30)]


def test_a_missing_column_is_unknown_and_not_zero():
    (trace,), told = read(
        "usage.csv", "Date,Time,Input tokens,Cache hits\n2026-06-07,01:50:30,5,4\n2026-06-07,01:51:00,n/a,"
    )
    assert trace.calls == [TraceCall(ROWS[0][1].timestamp(), usage=Usage(5))]
    for remark in ("cache_hits is not read", "no conversation_id column", "without input tokens left out (1)"):
        assert remark in told


def test_a_blank_id_repeats_the_one_above_and_a_repeated_request_counts_once():
    traces, _ = read("usage.csv", "conversation_id,request_id,input_tokens\na,1,5\n,2,6\n,2,6\nb,3,7")
    assert list(map(inputs, traces)) == [[5, 6], [7]]
