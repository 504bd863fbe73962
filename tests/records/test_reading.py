import json
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

import pytest
from filelock import FileLock

from cachebench.analysis.measurement import measure
from cachebench.records.decoding import decode_for_measuring
from cachebench.records.schema import FORMAT
from cachebench.records.store import read_all
from tests.made_records import cell, record, row, write
from tests.support import ROOT, records

RECORDS = [*row("none", 1, 1.1), *row("cheap", 0.5, 0.6, error="Line\u2028separator \x85 é")]
LINES = [one.to_line() for one in RECORDS]


@pytest.fixture
def report(cli):
    def of(content):
        Path("r.jsonl").write_bytes(content if isinstance(content, bytes) else content.encode())
        return cli("report", "r.jsonl", "--format", "json")

    return of


@pytest.mark.parametrize(
    "content",
    [
        "\n".join(LINES).encode("utf-8-sig"),
        "\r\n".join(LINES).encode("utf-16"),
        "\r\n".join(LINES).encode("utf-16-le"),
        "\n\n  \n".join(LINES),
        "\r".join(LINES),
        "".join(f"\ufeff{line}\n" for line in LINES),
        "\n".join(LINES * 2),
    ],
    ids=["bom", "powershell", "unmarked-utf-16", "blank-lines", "cr", "joined", "twice"],
)
def test_a_file_reads_the_same_however_it_was_saved(report, content):
    expected = report("\n".join(LINES) + "\n")
    assert expected.data["spent_usd"] == pytest.approx(3.2)
    assert report(content) == expected


def test_a_torn_line_is_skipped_with_a_warning_and_the_next_record_starts_a_fresh_line(cli, live):
    live(results="r.jsonl", repeats=2, concurrency=1)
    Path("r.jsonl").write_bytes(Path("r.jsonl").read_bytes()[:-500])
    torn = cli("report", "r.jsonl", "--format", "json")
    assert (torn.code, torn.rows["none"]["seeds"], "r.jsonl, line 2" in torn.err) == (0, 1, True)
    assert live(results="r.jsonl", repeats=2).rows["none"]["seeds"] == 2


@pytest.mark.parametrize("kept", [1, 2, len(LINES[2].encode()) - 1, LINES[2].encode().index("é".encode()) + 1])
def test_a_line_may_be_torn_anywhere(report, kept):
    result = report(f"{LINES[0]}\n".encode() + LINES[2].encode()[:kept])
    assert (result.code, "line 2" in result.err) == (0, True)


def half_written():
    """Write a record and half of the next, and return what writes the other half."""
    Path("r.jsonl").write_text(f"{LINES[0]}\n{LINES[1][:100]}")

    def finish(*_):
        with Path("r.jsonl").open("a") as file:
            file.write(f"{LINES[1][100:]}\n")

    return finish


def test_the_rest_of_a_line_that_comes_during_the_reading_is_not_read_as_another_line():
    assert list(read_all(["r.jsonl"], warn=half_written())) == RECORDS[:1]
    assert records("r.jsonl") == RECORDS[:2]


@pytest.mark.parametrize("location", ["r.jsonl", "."])
def test_a_line_that_a_run_is_still_appending_is_not_called_torn(location):
    finish, warnings = half_written(), []
    with ThreadPoolExecutor() as pool, FileLock("r.jsonl.lock"):
        reading = pool.submit(list, read_all([location], warnings.append))
        wait([reading], timeout=0.2)
        finish()
    assert (reading.result()[0], warnings) == (RECORDS[0], [])


def edited(change):
    document = json.loads(LINES[1])
    change(document)
    return json.dumps(document)


@pytest.mark.parametrize(
    ("line", "mention"),
    [
        ("null", "null"),
        ("strategy,cost", "not a record"),
        ("[" * 100_000, "nests"),
        (edited(lambda d: d["calls"][0].update(cached=10**6)), "more cached"),
        (edited(lambda d: d["calls"][0].update(output=-1)), "calls.0.output"),
        (edited(lambda d: d["calls"][0].update(cachd=1)), "cachd"),
        (edited(lambda d: d["calls"][0].update(role="critic")), "calls.0.role"),
        (edited(lambda d: d["calls"][0].update(input=10**13)), "calls.0.input"),
        (edited(lambda d: d.update(probes=[{"question": "q"}])), "probes.0"),
        (edited(lambda d: d["scores"].update(acc1=[1.5])), "acc1"),
        (edited(lambda d: d["scores"].update(facts_kept=99)), "more facts"),
        (edited(lambda d: d["prices"]["agent"]["base"].update(input=float("nan"))), "finite"),
        (edited(lambda d: d.update(stratgy=d.pop("strategy"))), "stratgy"),
        (edited(lambda d: d.update(format=99)), "upgrade"),
        (edited(lambda d: d.update(record_type="invoice")), "not a benchmark record"),
    ],
    ids=lambda value: value[-20:],
)
def test_a_wrong_line_is_named_with_its_cause(report, line, mention):
    assert report(f"{LINES[0]}\n{line}\n").refused("r.jsonl, line 2", mention)


def test_files_and_nested_folders_merge_by_cell(cli):
    write("night/one/a.jsonl", *RECORDS[:2])
    write("night/two/b.jsonl", record(cell=cell(id="other", fill=0.9)))
    write("c.jsonl", *RECORDS[1:])
    for command in (["report"], ["live", "--from-jsonl"]):
        cells = cli(*command, "night", "c.jsonl", "--format", "json").data["cells"]
        assert [[row["seeds"] for row in one["rows"]] for one in cells] == [[2, 2], [1]]


def test_a_missing_or_empty_path_is_bad_input(cli):
    Path("empty").mkdir()
    assert cli("report", "nowhere").refused("nowhere")
    assert cli("report", "empty").refused("No records")


def test_records_are_not_appended_to_a_utf16_file(live):
    Path("r.jsonl").write_text(LINES[0], encoding="utf-16")
    assert live(results="r.jsonl").refused("UTF-8")
    assert len(records("r.jsonl")) == 1


# What sliding_window kept and cost in each format's sample, when it was made.
AS_RELEASED = {1: (2, 0.0006578), 2: (1, 0.007955), 3: (0, 0.0035836)}


@pytest.mark.parametrize("format", range(1, FORMAT + 1))
def test_every_released_format_still_opens_whole(cli, format):
    path = ROOT / f"tests/records/formats/format-{format}.jsonl"
    stored = [json.loads(line) for line in path.read_text().splitlines()]
    assert [json.loads(one.to_line()) for one in records(path)] == stored
    row = cli("report", path, "--format", "json").rows["sliding_window"]
    assert (row["facts_kept"], row["seed_usd"]) == pytest.approx(AS_RELEASED[format])


@pytest.mark.parametrize("path", sorted((ROOT / "tests/records/formats").glob("*.jsonl")), ids=lambda path: path.name)
def test_the_quick_decoding_gives_the_same_measurements(path):
    for line, whole in zip(path.read_text().splitlines(), records(path), strict=True):
        assert measure(decode_for_measuring(line), whole.prices) == measure(whole, whole.prices)
