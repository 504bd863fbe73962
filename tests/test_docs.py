import contextlib
import io
import json
import re
import runpy
import shlex
import shutil
import sys
from importlib import import_module
from pathlib import Path

import pytest

import cachebench
from benchmarks import fidelity, readme
from cachebench.pricing.lists import listed_rates
from scripts.update_docs import pages, refreshed
from tests.support import ROOT

WITH_COMMANDS = [page for page in pages() if "```sh offline" in page.read_text()]
RECIPES = [page for page in pages() if "```sh sim-server" in page.read_text()]
RUNS_A_FLOW = ("live", "trace", "tune", "capabilities", "replay", "advise", "recall", "summary")


@pytest.mark.parametrize("page", pages(), ids=lambda page: str(page.relative_to(ROOT)))
def test_generated_tables_are_current_and_links_lead_somewhere(page):
    text = page.read_text()
    assert text == refreshed(text), "run `make docs`"
    targets = re.findall(r'(?:\]\(|src=")(?!http)([^)#"]+)', text)
    assert [target for target in targets if not (page.parent / target).exists()] == []


def run_blocks(cli, monkeypatch, page, kind, leave_out=()):
    """Run a page's `sh KIND` blocks, and return what each cachebench command printed.

    They run without Prefect, whose server the flows' own tests start.
    """
    text = page.read_text()
    monkeypatch.setattr(sys, "path", list(sys.path))
    for folder in ("examples", "scripts"):
        shutil.copytree(ROOT / folder, folder)
    for source, name in re.findall(r"```python\n(# (\S+\.py)\n.*?)```", text, re.DOTALL):
        Path(name).write_text(source)
    printed = []
    for line in "".join(re.findall(rf"```sh {kind}\n(.*?)```", text, re.DOTALL)).replace("\\\n", "").splitlines():
        program, *arguments = shlex.split(line, comments=True)
        if program == "python":
            monkeypatch.setattr(sys, "argv", arguments)
            with contextlib.redirect_stdout(io.StringIO()) as out:
                runpy.run_path(arguments[0], run_name="__main__")
            printed += [out.getvalue()] * (kind == "offline")
        elif arguments[0] not in leave_out:
            result = cli(*arguments, *["--no-prefect"] * (arguments[0] in RUNS_A_FLOW))
            assert result.code == 0, (line, result)
            printed.append(" ".join(result.out.split()))
    return printed


@pytest.mark.parametrize("page", WITH_COMMANDS, ids=lambda page: str(page.relative_to(ROOT)))
def test_the_offline_commands_run(cli, page, monkeypatch):
    assert run_blocks(cli, monkeypatch, page, "offline")


@pytest.fixture
def warehouse(serve, monkeypatch):
    """The example agents' work, with sim-server started as the recipes say."""
    monkeypatch.syspath_prepend(ROOT / "examples")
    module = import_module("warehouse")
    serve(model=module.MODEL, rates=listed_rates(module.MODEL, None))
    return module


@pytest.mark.parametrize("page", RECIPES, ids=lambda page: page.name)
def test_a_recipe_quotes_the_finding_of_its_example(cli, warehouse, monkeypatch, page):
    monkeypatch.setattr(warehouse, "CONVERSATIONS", 1)
    monkeypatch.setattr(warehouse, "CRATES", 5)

    audit, *_ = run_blocks(cli, monkeypatch, page, "sim-server", leave_out=("live",))

    assert re.search(r"^> (.*)", page.read_text(), re.MULTILINE)[1] in audit


def test_each_run_of_an_example_has_its_own_instructions_and_so_its_own_cache():
    first, second = (runpy.run_path(str(ROOT / "examples/warehouse.py"))["INSTRUCTIONS"] for _ in range(2))
    assert first != second


@pytest.mark.ops
@pytest.mark.parametrize("page", RECIPES, ids=lambda page: page.name)
def test_a_recipe_leads_to_a_lower_bill(cli, warehouse, monkeypatch, page):
    _, _, forecast, *_ = run_blocks(cli, monkeypatch, page, "sim-server")

    assert "Use digest" in forecast
    before, fixed, compacted = (
        cachebench.audit(next(Path("runs").glob(f"*/{name}.jsonl"))) for name in ("before", "fixed", "digest")
    )
    assert before.usd > fixed.usd > compacted.usd
    assert not fixed.findings
    last_call = json.loads(next(Path("runs").glob("*/digest.jsonl")).read_text().splitlines()[-1])
    assert last_call["reply"][-1]["text"].count("TL-") == warehouse.CRATES


def test_the_stored_fidelity_results_are_what_the_code_gives_today():
    (cell, _), stored = fidelity.published_cells()[0], json.loads(fidelity.RESULTS.read_text())[0]
    report = fidelity.measure(cell, ["summarization", "anchored", "tool_summary_anchored"], Path("results"), repeats=1)
    costs = {row["strategy"]: row["seed_usd"] for row in report["rows"]}
    expected = {row["strategy"]: row["first_seed_usd"] for row in stored["rows"] if row["strategy"] in costs}
    assert costs == pytest.approx(expected, rel=1e-9), "run `make bench-fidelity docs`"


def test_the_readmes_finding_is_what_the_audit_prints(cli, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["sample_logs.py", "logs"])
    runpy.run_path(str(ROOT / "scripts/sample_logs.py"), run_name="__main__")
    printed = cli("audit", "logs").out.splitlines()
    assert set(readme.finding().splitlines()[1:-1]) <= set(printed), "run `make bench-demo docs`"


def test_the_readmes_comparison_is_what_the_demo_prints(cli):
    shown = cli("live", "--config", ROOT / "examples/demo.toml", "--strategies", "digest", "--no-prefect").out
    figures = next(line.split() for line in shown.splitlines() if line.startswith("digest"))
    assert figures in [line.split() for line in readme.demo().splitlines()], "run `make bench-demo docs`"
