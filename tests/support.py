"""What several test modules share."""

import json
import os
import subprocess
import sys
import time
import warnings
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import cachebench
from cachebench.command_lines import as_flags
from cachebench.prompts.tokens import usual_token_scale
from cachebench.records.store import read_all
from cachebench.settings.simulator import SimulatorSettings
from cachebench.simulator.profile import STAND_IN_MODEL, STAND_IN_RATES, profile_for
from cachebench.simulator.server import IDENTITY_HEADER, IDENTITY_PATH
from cachebench.simulator.server.conditions import Conditions
from cachebench.simulator.server.http import Handler, SimServer

ROOT = Path(__file__).parent.parent
CACHEBENCH = str(Path(sys.executable).with_name("cachebench"))
KEY = "sk-test-0123456789abcdef"
QUIET_PREFECT = {
    "DO_NOT_TRACK": "1",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL": "CRITICAL",
}
REPLY_TOKENS = 60
PRICES = {"price_input": 0.2, "price_cached": 0.02, "price_output": 1.2}
SMALL = {
    "strategies": "none",
    "repeats": 1,
    "context_window": 12_000,
    "fill": 1.5,
    "max_output_tokens": 512,
    "filler_tokens": 700,
    "assumed_reply_tokens": REPLY_TOKENS,
    "record_target_tokens": 400,
    "probe_repeats": 1,
    "combined_repeats": 1,
    "retry_delay": 0.001,
    "results": "results",
    "format": "json",
}
# The shortest conversation that still has lookups and probes, for tests of single answers.
TINY = {"tool_turns": 3, "markers_per_tool": 2, "fill": 0.4}
# A conversation that needs compacting, in few calls.
SHORT = {"tool_turns": 3, "filler_tokens": 2500}
COMPOSED = "tool_and_user_summary_anchored"


def small_cell(**flags):
    return list(as_flags(SMALL | flags))


def run_cell(provider="sim", **settings):
    """Run a small cell through the library. Its warnings are kept, not raised."""
    given = {name: value for name, value in (SMALL | settings).items() if name != "format"}
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        results = cachebench.benchmark(provider, **given)
    said = [str(warning.message) for warning in caught if warning.category is UserWarning]
    return CellRun(results, said, given["results"])


@dataclass
class CellRun:
    results: "cachebench.Results"
    warnings: list
    location: str

    @cached_property
    def cell(self):
        (cell,) = self.results.to_dict()["cells"]
        return cell

    @property
    def rows(self):
        return {row["strategy"]: row for row in self.cell["rows"]}

    @property
    def notes(self):
        return " ".join(self.cell["notes"])

    @property
    def calls(self):
        return [call for record in records(self.location) for call in record.calls]


@dataclass
class Result:
    code: int
    out: str
    err: str

    @property
    def data(self):
        assert self.out, self.err
        return json.loads(self.out)

    @property
    def cell(self):
        (cell,) = self.data["cells"]
        return cell

    @property
    def rows(self):
        return {row["strategy"]: row for row in self.cell["rows"]}

    @property
    def words(self):
        """The output with its line wrapping undone."""
        return " ".join(self.out.split())

    def refused(self, *mentions):
        """Whether this was bad input: exit 2, and one line that mentions each of `mentions`."""
        assert (self.code, self.out, self.err.count("\n")) == (2, "", 1), self
        assert all(mention in self.err for mention in mentions), self.err
        return True


def records(location="results", **where):
    found = read_all([str(location)], lambda warning: None)
    return [record for record in found if all(getattr(record, name) == value for name, value in where.items())]


def scores_of(row):
    return {key: row[key] for key in ("seed_usd", "probe_usd", "seed_hit_pct", "facts_kept", "acc1_pct", "acc2_pct")}


def spawn(*arguments, **options):
    """Start cachebench in a process group of its own, as a shell would."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, "start_new_session": True}
    environment = os.environ | {"PYTHONPATH": str(ROOT)} | options.pop("env", {})
    return subprocess.Popen([CACHEBENCH, *map(str, arguments)], env=environment, **pipes, **options)


def finish(process, timeout=240):
    try:
        out, err = process.communicate(timeout=timeout)
    finally:
        process.kill()
    return Result(process.returncode, out, err)


def eventually(condition, timeout=120):
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.05)
    return value


class FixedCredential:
    def get_token(self, *scopes, **options):
        from azure.core.credentials import AccessToken

        return AccessToken(KEY, int(time.time()) + 3600)


@dataclass
class Seen:
    """A request that the server received."""

    number: int
    path: str
    body: dict
    headers: dict

    @property
    def text(self):
        return json.dumps(self.body)

    @property
    def is_probe(self):
        messages = self.body.get("messages") or self.body["input"]
        return not self.is_summary and messages[-1].get("role") == "user" and "?" in json.dumps(messages[-1])[:600]

    @property
    def is_summary(self):
        return not self.body.get("tools")


class _ScriptableHandler(Handler):
    def do_GET(self):  # noqa: N802
        if self.path in self.server.pages:
            self.send_json(200, self.server.pages[self.path])
        elif self.server.disguised and self.path == IDENTITY_PATH:
            self.send_json(404, {})
        else:
            super().do_GET()

    def answer(self, dialect, body):
        seen = Seen(len(self.server.seen) + 1, self.path, body, {k.lower(): v for k, v in self.headers.items()})
        self.server.seen.append(seen)
        if scripted := self.server.intercept(seen):
            status, content, *headers = scripted
            if isinstance(content, str):
                self.send(status, content, "text/event-stream", *headers)
            else:
                self.send_json(status, content, *headers)
        else:
            super().answer(dialect, body)

    def send(self, status, content, kind, headers=None):
        if self.command == "POST" and status == 200 and kind == "application/json":
            document = json.loads(content)
            self.server.rewrite(document)
            content = json.dumps(document)
        elif status == 200 and self.server.rewrite_event:
            content = "\n".join(map(self._rewritten_line, content.split("\n")))
        super().send(status, content, kind, headers)

    def _rewritten_line(self, line):
        prefix, brace, rest = line.partition("{")
        if not brace:
            return line
        event = json.loads(brace + rest)
        self.server.rewrite_event(event)
        return prefix + json.dumps(event)

    def send_header(self, keyword, value):
        if not (self.server.disguised and keyword == IDENTITY_HEADER):
            super().send_header(keyword, value)


class ScriptableServer(SimServer):
    """sim-server, keeping its requests.

    `intercept(seen)` may answer one with (status, body[, headers]); `rewrite(document)` may edit a reply,
    and `rewrite_event(event)` each event of a streamed one.
    A `disguised` server does not say that it is the simulator.
    """

    def __init__(self, *, intercept=None, rewrite=None, disguised=False, model=STAND_IN_MODEL, **options):
        self.rewrite_event = options.pop("rewrite_event", None)
        overrides = SimulatorSettings(**{name: options.pop(name) for name in list(options) if name.startswith("sim_")})
        tokenizer = options.pop("tokenizer", "estimator")
        scale = options.pop("token_scale", usual_token_scale(model))
        profile = profile_for(model, overrides, tokenizer=tokenizer, reply_tokens=REPLY_TOKENS, token_scale=scale)
        super().__init__(profile, options.pop("rates", STAND_IN_RATES), Conditions(**options))
        self.RequestHandlerClass = _ScriptableHandler
        self.intercept = intercept or (lambda seen: None)
        self.rewrite = rewrite or (lambda document: None)
        self.disguised = disguised
        self.seen = []
        self.pages = {}

    def serve_forever(self, poll_interval=None):
        super().serve_forever(0.005)  # Stopping takes up to one interval, and there are hundreds of servers.

    @property
    def totals(self):
        return self.usage.totals()

    def environment(self):
        keys = ("OPENAI_API_KEY", "AZURE_OPENAI_API_KEY", "OPENROUTER_API_KEY", "MISTRAL_API_KEY", "ANTHROPIC_API_KEY")
        roots = ("AZURE_OPENAI_ENDPOINT", "MISTRAL_SERVER_URL", "OLLAMA_HOST", "ANTHROPIC_BASE_URL")
        return {
            **dict.fromkeys((*keys, "OLLAMA_API_KEY"), KEY),
            **dict.fromkeys(roots, self.url),
            "OPENAI_BASE_URL": f"{self.url}/v1",
            "OPENROUTER_BASE_URL": f"{self.url}/api/v1",
            "FOUNDRY_PROJECT_ENDPOINT": f"{self.url}/api/projects/p",
        }


def error(status, message, code="error", **headers):
    return (
        status,
        {"error": {"message": message, "code": code, "type": code}},
        {k.replace("_", "-"): v for k, v in headers.items()},
    )


def events(*payloads):
    named = ((f"event: {payload['type']}\n" if "type" in payload else "", payload) for payload in payloads)
    return "".join(f"{name}data: {json.dumps(payload)}\n\n" for name, payload in named)
