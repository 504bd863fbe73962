import json
import re
import runpy
import shlex
import shutil
import sys
from pathlib import Path

import pytest

from benchmarks import fidelity
from scripts.update_docs import pages, refreshed
from tests.support import ROOT

WITH_COMMANDS = [page for page in pages() if "```sh offline" in page.read_text()]
RUNS_A_FLOW = ("live", "trace", "tune", "capabilities", "replay", "advise", "recall", "summary")


@pytest.mark.parametrize("page", pages(), ids=lambda page: str(page.relative_to(ROOT)))
def test_generated_tables_are_current_and_links_lead_somewhere(page):
    text = page.read_text()
    assert text == refreshed(text), "run `make docs`"
    targets = re.findall(r'(?:\]\(|src=")(?!http)([^)#"]+)', text)
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize("page", WITH_COMMANDS, ids=lambda page: str(page.relative_to(ROOT)))
def test_the_offline_commands_run(cli, page, monkeypatch):
    """Without Prefect, whose server the flows' own tests start."""
    text = page.read_text()
    monkeypatch.setattr(sys, "path", list(sys.path))
    for folder in ("examples", "scripts"):
        shutil.copytree(ROOT / folder, folder)
    for source, name in re.findall(r"```python\n(# (\S+\.py)\n.*?)```", text, re.DOTALL):
        Path(name).write_text(source)
    for line in "".join(re.findall(r"```sh offline\n(.*?)```", text, re.DOTALL)).splitlines():
        program, *arguments = shlex.split(line, comments=True)
        if program == "python":
            monkeypatch.setattr(sys, "argv", arguments)
            runpy.run_path(arguments[0], run_name="__main__")
        else:
            result = cli(*arguments, *["--no-prefect"] * (arguments[0] in RUNS_A_FLOW))
            assert result.code == 0, (line, result)


def test_the_stored_fidelity_results_are_what_the_code_gives_today():
    (cell, _), stored = fidelity.published_cells()[0], json.loads(fidelity.RESULTS.read_text())[0]
    report = fidelity.measure(cell, ["summarization", "anchored", "tool_summary_anchored"], Path("results"), repeats=1)
    costs = {row["strategy"]: row["seed_usd"] for row in report["rows"]}
    expected = {row["strategy"]: row["first_seed_usd"] for row in stored["rows"] if row["strategy"] in costs}
    assert costs == pytest.approx(expected, rel=1e-9), "run `make bench-fidelity docs`"


def test_the_readmes_demo_is_what_the_demo_prints(cli, monkeypatch):
    readme = (ROOT / "README.md").read_text()
    monkeypatch.setattr(sys, "argv", ["sample_logs.py", "logs"])
    runpy.run_path(str(ROOT / "scripts/sample_logs.py"), run_name="__main__")
    assert cli("audit", "logs").out.splitlines()[0] in readme, "run `make bench-demo docs`"
    shown = cli("live", "--config", ROOT / "examples/demo.toml", "--strategies", "digest", "--no-prefect").out
    figures = next(line.split() for line in shown.splitlines() if line.startswith("digest"))
    assert figures in [line.split() for line in readme.splitlines()], "run `make bench-demo docs`"
