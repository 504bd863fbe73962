"""The transport and the proxy as a new user gets them: from deployments/agent, with no framework and no Prefect."""

import json
import os
import re
import subprocess
import sys

import pytest

from tests.agent.test_install import UV, run
from tests.support import ROOT, finish
from tests.wire.support import FIRST_SEAL, LOOPS, QUESTION

pytestmark = pytest.mark.ops


def test_each_door_runs_with_only_its_own_extra(serve, tmp_path):
    python, package = tmp_path / "venv/bin/python", ROOT / "deployments/agent"
    server = serve(model="gpt-5.6-luna", context_limit=8_000)
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    first, second = re.findall(r"```python\n(.*?)```", (ROOT / "docs/reference/proxy.md").read_text(), re.DOTALL)[:2]

    def install(*requirements):
        run(UV, "pip", "install", "-q", "--python", python, "--refresh-package", "cachebench-agent", *requirements)
        return {one["name"] for one in json.loads(run(UV, "pip", "list", "--python", python, "--format", "json"))}

    run(UV, "venv", "-q", "--python", sys.executable, tmp_path / "venv")
    assert install(package) == {"cachebench-agent"}
    assert int(run(python, "-c", second, env=environment)) < 20
    refused = subprocess.run([python.with_name("cachebench-proxy")], capture_output=True, text=True, env=environment)
    assert (refused.returncode, "[proxy]" in refused.stderr) == (1, True)

    install(f"{package}[transport]", "openai")
    assert "Spent: $" in run(python, "-c", first, env=environment)

    assert not install(f"{package}[proxy]") & {"prefect", "agent-framework-core", "cachebench"}
    flags = ["--upstream", server.url, "--port", "0", "--digest", "8000", "--state", "state"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([python.with_name("cachebench-proxy"), *flags], env=environment, **pipes) as proxy:
        try:
            url = proxy.stdout.readline().partition("=")[2].strip().removesuffix("/v1")
            assert FIRST_SEAL in LOOPS["responses"](url).inspect(9).say(QUESTION)
        finally:
            proxy.terminate()
        stopped = finish(proxy)
    assert (stopped.code, "Saved: about $" in stopped.err, server.totals["refused"]) == (0, True, 0)
