"""cachebench-agent as a new user gets it: alone, from a git URL, beside the oldest and the newest framework."""

import json
import os
import re
import shutil
import subprocess
import sys

import pytest

from tests.support import ROOT

pytestmark = pytest.mark.ops

UV = shutil.which("uv") or str(ROOT / ".boot/bin/uv")


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    return done.stdout


@pytest.mark.parametrize(("framework", "source"), [("==1.22.*", "path"), ("", "git")], ids=["oldest", "newest"])
def test_the_docs_example_and_the_agents_tests_run_with_nothing_else_installed(serve, tmp_path, framework, source):
    clone, python = tmp_path / "clone", tmp_path / "venv/bin/python"
    for part in ("deployments/agent", "src/cachebench_agent"):
        shutil.copytree(ROOT / part, clone / part, ignore=shutil.ignore_patterns("__pycache__"))
    run("git", "init", "-q", cwd=clone)
    run("git", "add", ".", cwd=clone)
    run("git", "-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "-qm", "Test", cwd=clone)
    package = (
        clone / "deployments/agent" if source == "path" else f"git+{clone.as_uri()}#subdirectory=deployments/agent"
    )
    install = (UV, "pip", "install", "-q", "--python", python)
    run(UV, "venv", "-q", "--python", sys.executable, tmp_path / "venv")
    run(*install, package, f"agent-framework-core{framework}", "agent-framework-openai", cwd=tmp_path)
    shutil.rmtree(clone)
    installed = {one["name"] for one in json.loads(run(UV, "pip", "list", "--python", python, "--format", "json"))}
    assert "cachebench-agent" in installed
    assert not installed & {"cachebench", "prefect", "maf-compaction"}

    server = serve(model="gpt-5.6-luna", context_limit=8_000)
    example = re.search(r"```python\n(.*?)```", (ROOT / "docs/reference/digest.md").read_text(), re.DOTALL)[1]
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    printed = run(python, "-c", example, cwd=tmp_path, env=environment)
    assert "TL-4F9A21" in printed
    assert "cuts_forced" in printed
    assert server.totals["refused"] == 0

    run(*install, "pytest", "hypothesis")
    tests = [f"tests/agent/test_{name}.py" for name in ("digest", "recorder")]
    run(
        python,
        "-m",
        "pytest",
        "-q",
        "--confcutdir=tests/agent",
        "-p",
        "no:cacheprovider",
        *tests,
        cwd=ROOT,
        env=environment,
    )
