"""The real Codex CLI, running real shell commands, with a scripted model behind the strict sim-server."""

import json
import re
import shutil
import signal
import subprocess
from contextlib import ExitStack
from itertools import pairwise
from pathlib import Path

import pytest

from cachebench.pricing.lists import listed_rates
from cachebench.simulator.model import Model, Reply
from cachebench_agent.conversation import ToolCall
from tests.support import KEY, ROOT, error
from tests.wire.support import FIRST_SEAL, lines_of, proxy_command, report

pytestmark = pytest.mark.clients

CODEX = ROOT / ".cache/codex/node_modules/.bin/codex"
MODEL, BUDGET, CRATES = "gpt-5.5", 24_000, 30
RULE = "Never open a crate without a witness."
CONFIG = """
model = "{model}"
model_provider = "proxy"
chatgpt_base_url = "{url}"
check_for_update_on_startup = false
allow_login_shell = false
cli_auth_credentials_store = "file"
mcp_oauth_credentials_store = "file"
web_search = "disabled"
approval_policy = "never"
sandbox_mode = "read-only"
analytics.enabled = false
feedback.enabled = false
otel = {{ exporter = "none", trace_exporter = "none", metrics_exporter = "none" }}

[features]
plugins = false
remote_plugin = false
plugin_sharing = false
apps = false
shell_snapshot = false
skill_mcp_dependency_install = false

[model_providers.proxy]
name = "proxy"
base_url = "{url}/v1"
env_key = "DUMMY_KEY"
wire_api = "responses"
"""


def read_the_next_crate(model, prompt, tool_choice):
    """A model with no memory: it knows how far it is, and the answer, only from the prompt."""
    last = re.search(r"Crate (\d+), seal", prompt.messages[-1].text)
    number = int(last[1]) + 1 if last else 0
    if number < CRATES:
        return Reply(
            calls=(ToolCall(f"call_{number}", "exec_command", json.dumps({"cmd": f"cat crate-{number}.txt"})),)
        )
    is_known = any(FIRST_SEAL in message.text for message in prompt.messages)
    return Reply(f"The first seal is {FIRST_SEAL if is_known else 'lost'}.")


def cuts_in(requests):
    histories = [seen.body["input"] for seen in requests]
    return [number for number, (old, new) in enumerate(pairwise(histories), 1) if new[: len(old)] != old]


def test_thirty_tool_calls_with_the_proxy_killed_between_two_cuts(serve, cli, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(Model, "reply", read_the_next_crate)
    server = serve(model=MODEL, rates=listed_rates(MODEL, None), context_limit=BUDGET, api_key=KEY)
    home, project, killed_at = tmp_path / "home", tmp_path / "project", []
    for folder in (home / ".codex", project):
        folder.mkdir(parents=True)
    (project / "AGENTS.md").write_text(RULE)
    for number in range(CRATES):
        (project / f"crate-{number}.txt").write_text(report(number, 7_000))

    with ExitStack() as proxies:
        flags = ("--digest", BUDGET, "--state", "state", "--record", "calls.jsonl")
        first = proxies.enter_context(proxy_command(server.url, *flags))

        def kill_in_the_call_after_the_first_cut(seen):
            if killed_at or not cuts_in(server.seen[:-1]):
                return None
            killed_at.append(seen.number - 1)
            assert first.stop(signal.SIGKILL).code == -signal.SIGKILL
            proxies.enter_context(proxy_command(server.url, *flags, port=first.port))
            return error(500, "Nobody is left to read this.")

        server.intercept = kill_in_the_call_after_the_first_cut
        (home / ".codex/config.toml").write_text(CONFIG.format(model=MODEL, url=first.url))
        path = f"{Path(shutil.which('node')).parent}:/usr/bin:/bin"
        done = subprocess.run(
            [CODEX, "exec", "--skip-git-repo-check", "--json", "Read each crate's file, then name the first seal."],
            cwd=project,
            env={"PATH": path, "HOME": str(home), "CODEX_HOME": str(home / ".codex"), "DUMMY_KEY": KEY},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=400,
        )

    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-2000:]
    items = [event["item"] for event in map(json.loads, done.stdout.splitlines()) if event["type"] == "item.completed"]
    assert [item["exit_code"] for item in items if item["type"] == "command_execution"] == [0] * CRATES
    assert items[-1]["text"] == f"The first seal is {FIRST_SEAL}."

    cuts, (killed,) = cuts_in(server.seen), killed_at
    assert cuts[0] < killed < cuts[1]
    assert server.seen[killed + 1].body["input"] == server.seen[killed].body["input"]
    assert (server.totals["completed"], server.totals["refused"]) == (CRATES + 1, 0)
    assert all(RULE in seen.text for seen in server.seen)
    audit = cli("audit", "calls.jsonl", "--format", "json").data
    assert (audit["usd"], len(audit["conversations"])) == (pytest.approx(server.totals["usd"]), 1)
    largest = max(line["usage"]["input"] for line in lines_of(tmp_path / "calls.jsonl"))
    with capsys.disabled():
        print(f"\nCuts at requests {cuts}, killed at {killed}, largest prompt {largest:,} of {BUDGET:,} tokens.")
