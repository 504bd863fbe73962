"""Each release wrote its store in paid_replays/: `trace chat.json`, with a server that passed for a real summarizer."""

import json
import shutil
import warnings
from pathlib import Path

import pytest

import cachebench
from tests.support import ROOT, records

FIXTURES = ROOT / "tests/run/paid_replays"


@pytest.fixture(params=["first", "second"])
def server(request, serve):
    shutil.copy(FIXTURES / "chat.json", "chat.json")
    shutil.copy(FIXTURES / f"{request.param}.jsonl", "paid.jsonl")
    return serve(disguised=True)


def replay(**settings):
    usual = {"strategies": "summarization", "summarizer_provider": "openai:gpt-4o-mini", "results": "paid.jsonl"}
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        (cell,) = cachebench.trace("chat.json", **usual | settings).to_dict()["cells"]
    return cell, " ".join(str(warning.message) for warning in caught)


def costs(cell):
    return {row["strategy"]: row["seed_usd"] for row in cell["rows"]}


def test_the_same_command_shows_what_was_paid_for_and_buys_nothing(server):
    (stored,) = cachebench.read_results("paid.jsonl").to_dict()["cells"]
    cell, said = replay()
    assert (server.seen, cell["id"], costs(cell)) == ([], stored["id"], costs(stored))
    assert set(costs(cell)) == {"none", "summarization"}
    assert "An earlier version paid for these trials" in said


def test_the_default_folder_is_searched_too(server):
    (old, *_) = records("paid.jsonl")
    (folder := Path(f"runs/sim-{old.cell.model}-{old.cell.id}")).mkdir(parents=True)
    Path("paid.jsonl").rename(folder / "records.jsonl")
    assert (replay(results=None)[0]["id"], server.seen) == (old.cell.id, [])


def test_a_new_row_is_measured_apart_from_the_old_ones(server):
    cell, said = replay(strategies="summarization,truncation")
    assert (server.seen, set(costs(cell))) == ([], {"none", "truncation"})
    assert "summarization is left out" in said
    assert len({record.cell.id for record in records("paid.jsonl")}) == 2


def test_fresh_buys_todays_measurement_which_then_stands(server):
    fresh, _ = replay(fresh=True)
    requests = len(server.seen)
    assert (replay()[0]["id"], len(server.seen)) == (fresh["id"], requests)
    assert requests


def test_other_settings_or_another_conversation_are_not_taken_for_the_paid_ones(server):
    old = records("paid.jsonl")[0].cell.id
    assert replay(budget=300)[0]["id"] != old
    Path("chat.json").write_text(json.dumps(json.loads(Path("chat.json").read_text())).replace("ORD-4", "INV-7"))
    assert replay()[0]["id"] != old
