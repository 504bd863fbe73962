"""A strategy is one file, and everything else follows from its spec."""

import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from agent_framework import ChatMiddleware

import cachebench
from cachebench.settings.strategies import StrategySpec, built_in_specs
from cachebench_agent import StrategyBundle
from tests.support import ROOT, error, records, small_cell

TINY = {
    "repeats": 1,
    "fill": 0,
    "tool_turns": 3,
    "tool_result_tokens": 300,
    "filler_turns": 1,
    "filler_tokens": 100,
    "sweeping_question": True,
    "probe_repeats": 1,
    "combined_repeats": 0,
    "results": "results",
}
# The example in the manual.
ONE_FILE = (ROOT / "docs/reference/your-strategy.md").read_text().rpartition("```python\n")[2].partition("```")[0]
# Adds a folder to the package, which is the same as putting the file in it, and runs each command line.
WITH_THAT_FILE = """
import contextlib, io, json, sys
import cachebench.strategies.specs
cachebench.strategies.specs.__path__.append("added")
from cachebench.settings.experiment import Settings
from cachebench_cli.main import run

printed = {"form": list(Settings.model_json_schema()["properties"])}
for name, arguments in json.loads(sys.argv[1]).items():
    with contextlib.redirect_stdout(io.StringIO()) as out:
        assert run(arguments) == 0, name
    printed[name] = out.getvalue()
    printed[f"loaded by {name}"] = [module for module in ("agent_framework", "maf_compaction") if module in sys.modules]
print(json.dumps(printed))
"""


@pytest.mark.ops
def test_one_file_adds_a_strategy_with_its_flag_key_form_field_sweep_and_counter():
    Path("added").mkdir()
    Path("added/last_few.py").write_text(ONE_FILE)
    Path("five.toml").write_text("last-few = 5")
    cell = ["--no-prefect", *small_cell(**TINY, strategies="last_few")]
    commands = {
        "help": ["live", "--help-all"],
        "list": ["strategies"],
        "flag": ["live", *cell, "--last-few", "5", "--wide"],
        "file": ["live", *cell, "--config", "five.toml"],
        "tune": ["tune", *cell, "--sweep", "last-few=5,8", "--check-repeats", "0"],
    }
    ran = subprocess.run([sys.executable, "-c", WITH_THAT_FILE, json.dumps(commands)], capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    printed = json.loads(ran.stdout)
    assert ("--last-few" in printed["help"], printed["loaded by help"]) == (True, [])
    assert ("Keeps the last few." in printed["list"], "last_few" in printed["form"]) == (True, True)
    assert json.loads(printed["flag"])["cells"][0]["id"] == json.loads(printed["file"])["cells"][0]["id"]
    cuts = {record.cell.settings["last_few"]: record.counters["cuts"] for record in records(strategy="last_few")}
    assert (len(records(strategy="last_few")), cuts[5] > cuts[8] > 0) == (2, True)
    assert "cuts" in printed["flag"].lower()


def run_with(monkeypatch, build, **settings):
    monkeypatch.setitem(built_in_specs(), "mine", StrategySpec(name="mine", description="", build=build))
    cachebench.benchmark(**TINY | {"strategies": "mine"} | settings)
    (record,) = records(strategy="mine")
    return record


def test_a_raised_revision_reruns_that_row_alone_and_never_pools_with_the_old_one(monkeypatch):
    cachebench.benchmark(**TINY, strategies="truncation,sliding_window")
    assert {record.strategy_source for record in records()} == {None}
    monkeypatch.setitem(built_in_specs(), "truncation", replace(built_in_specs()["truncation"], revision=2))
    cachebench.benchmark(**TINY, strategies="truncation,sliding_window")
    assert [(one.strategy, one.strategy_source) for one in records() if one.strategy_source] == [("truncation", "rev2")]
    assert (len(records()), len({record.cell.id for record in records()})) == (4, 1)
    (table,) = cachebench.read_results("results").tables
    assert sorted(row.strategy for row in table.rows) == ["none", "sliding_window", "truncation", "truncation@rev1"]


class Watching(ChatMiddleware):
    """Keeps state of its own: the times of the calls."""

    def __init__(self, clock):
        self.clock, self.times, self.seen_by_each_call = clock, [], []

    async def process(self, context, call_next):
        self.seen_by_each_call.append(len(self.times))
        self.times.append(self.clock())
        await call_next()

    def session_state(self):
        return self.times

    def restore_session_state(self, state):
        self.times = state


def test_a_builder_gets_the_simulators_clock_the_prices_the_lifetime_and_a_scaled_tokenizer(monkeypatch):
    built = []

    def build(context):
        built.append((context, Watching(context.clock)))
        return StrategyBundle(None, middleware=[built[-1][1]])

    settings = {"provider": "sim:claude-sonnet-4-5", "cache_lifetime": "1h", "token_scale": 1.5, "turn_gap": 700}
    record = run_with(monkeypatch, build, probe_repeats=3, **settings)
    context, watching = built[-1]
    assert (context.cache_lifetime, context.tokenizer.count_tokens("x" * 400)) == (3600, 150)
    rates = record.prices.agent.base
    assert (context.read_price, context.write_price) == (rates.cached, 2 * rates.input)
    assert sorted(set(watching.times)) == [700 * turn for turn in range(record.turns_total)]
    assert len(set(watching.seen_by_each_call[-3:])) == 1, "each probe starts from the same state"


def test_a_bundles_tools_and_request_options_reach_the_provider(monkeypatch, serve):
    def fetch_back() -> str:
        """Fetch what was cut."""
        return ""

    server = serve()
    bundle = StrategyBundle(None, tools=[fetch_back], request_options={"top_p": 0.5})
    record = run_with(monkeypatch, lambda context: bundle, provider="openai:m")
    own = [seen for seen in server.seen if "fetch_back" in seen.text]
    assert (len(own), {seen.body["top_p"] for seen in own}) == (len(record.calls), {0.5})


async def raising(messages):
    raise KeyError("oops")


async def breaking_the_messages(messages):
    messages.append(None)
    return True


async def idle(messages):
    return False


class Raising(ChatMiddleware):
    async def process(self, context, call_next):
        await call_next()
        raise KeyError("oops")


class CallingItsTool(ChatMiddleware):
    async def process(self, context, call_next):
        context.options = {**context.options, "tool_choice": {"mode": "required", "required_function_name": "broken"}}
        await call_next()


def broken() -> str:
    """Fail."""
    raise KeyError("oops")


@pytest.mark.parametrize(
    "build",
    [
        lambda context: raising,
        lambda context: breaking_the_messages,
        lambda context: {}["oops"],
        lambda context: StrategyBundle(None, middleware=[Raising()]),
        lambda context: StrategyBundle(None, tools=[broken], middleware=[CallingItsTool()]),
    ],
    ids=["strategy", "broken messages", "builder", "middleware", "tool"],
)
def test_what_a_strategy_raises_is_its_own_result(monkeypatch, build):
    record = run_with(monkeypatch, build)
    assert (record.status, "Error: " in record.error) == ("crashed", True)
    assert records(strategy="none")[0].status == "completed"


def test_what_the_provider_or_the_harness_raises_beneath_its_middleware_is_not(monkeypatch, serve):
    def build(context):
        return StrategyBundle(idle, middleware=[Watching(context.clock)])

    serve(intercept=lambda seen: error(400, "No."))
    assert run_with(monkeypatch, build, provider="openai:m").status == "failed"
    Path("results").rename("before")
    monkeypatch.setattr("cachebench.trial.meter.salted", None)
    assert run_with(monkeypatch, build).status == "failed"
