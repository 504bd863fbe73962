import cachebench
from cachebench import scoring
from tests.support import ROOT, TINY, run_cell


def test_records_of_the_first_scorer_keep_their_figures():
    (cell,) = cachebench.read_results(ROOT / "tests/records/formats/format-1.jsonl").to_dict()["cells"]
    figures = {
        row["strategy"]: (row["facts_kept"], row["passages_kept_pct"], row["refetch_usd"]) for row in cell["rows"]
    }
    assert (figures["none"], figures["sliding_window"]) == ((8, None, None), (2, None, None))


def test_another_revision_of_the_scorer_is_another_cell(monkeypatch):
    run_cell(**TINY)
    monkeypatch.setattr(scoring, "REVISION", scoring.REVISION + 1)
    run_cell(**TINY, results="later", seed_offset=1)
    cells = cachebench.read_results("results", "later").to_dict()["cells"]
    assert [row["seeds"] for cell in cells for row in cell["rows"]] == [1, 1]
