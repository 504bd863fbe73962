"""--code, which writes the Python that ships the winner."""

import runpy
from pathlib import Path

import pytest

from tests.support import SHORT, TINY

WINNING = {"strategies": "truncation", "min_correctness": 0.1, **SHORT}


def test_the_terminal_says_how_to_ship_the_winner_and_the_file_is_the_measured_agent(live):
    assert "add --code my_agent.py" in live(**WINNING, format="table").words
    shown = live(**WINNING, format="table", code="app/compacting.py").out
    assert "\n  from compacting import build_agent\n" in shown
    python = live(**WINNING, code="app/compacting.py").cell["verdict"]["python"]
    assert Path("app/compacting.py").read_text().endswith(python)
    assert "truncation, as measured" in runpy.run_path("app/compacting.py")["build_agent"].__doc__


@pytest.mark.parametrize("name", ["mine.py", "my-agent.py", "agent.txt"])
def test_a_file_of_the_users_or_a_name_that_cannot_be_imported_is_refused_before_the_run(live, name):
    Path("mine.py").write_text("precious = True\n")
    assert live(**WINNING, code=name).refused("--code", name)
    assert (Path("mine.py").read_text(), Path("results").exists()) == ("precious = True\n", False)


def test_without_a_winner_nothing_is_written_and_it_says_so(live):
    result = live(strategies="truncation", code="my_agent.py", **TINY)
    assert ("no strategy won" in result.err, Path("my_agent.py").exists()) == (True, False)
