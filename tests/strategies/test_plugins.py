import sys
from pathlib import Path

import pytest

from tests.support import ROOT, SHORT, records

KEEP_LAST = """
from agent_framework import SlidingWindowStrategy

def build(context):
    assert context.max_input_tokens == 12_000 - 512 and context.tokenizer.count_tokens("four") == 1
    return SlidingWindowStrategy(keep_last_groups={})
"""


@pytest.fixture(autouse=True)
def _own_import_path(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))


def plugin(source, name="Mine.py"):
    Path(name).write_text(source)
    return f"{name}:build"


def test_a_file_a_module_and_an_entry_point_are_ranked_beside_the_built_ins(live, tmp_path):
    plugin(KEEP_LAST.format(6), "my_module.py")
    Path("mine-1.dist-info").mkdir()
    Path("mine-1.dist-info/METADATA").write_text("Name: mine\nVersion: 1\n")
    Path("mine-1.dist-info/entry_points.txt").write_text("[cachebench.strategies]\nkeep-six = my_module:build\n")
    sys.path.append(str(tmp_path))
    names = [plugin(KEEP_LAST.format(6)), "my_module:build", "keep_six", "sliding_window"]
    rows = live(strategies=",".join(names), **SHORT).rows
    assert len({(rows[name]["seed_usd"], rows[name]["facts_kept"]) for name in names}) == 1


def test_editing_a_plugin_reruns_its_row_alone(cli, live):
    name = plugin(KEEP_LAST.format(6))
    before = live(strategies=f"truncation,{name}").rows[name]["facts_kept"]
    plugin(KEEP_LAST.format(30))
    result = live(strategies=f"truncation,{name}")
    assert (len(records()), result.rows[name]["facts_kept"] > before) == (4, True)
    reported = cli("report", "results", "--format", "json").rows
    assert (len(reported), reported[name]["facts_kept"]) == (4, result.rows[name]["facts_kept"])


@pytest.mark.parametrize(
    "source",
    [
        "raise KeyError('oops')",
        "def build(context): raise ValueError('oops')",
        "def build(context): return 'oops'",
        "def build(context):\n    async def run(messages): return 1 / (9 - len(messages))  and False\n    return run",
        "def build(context:",
    ],
)
def test_a_plugin_that_raises_fails_only_its_row(live, source):
    name = plugin(source)
    result = live(strategies=f"{name},truncation", **SHORT)
    assert (result.code, result.rows[name]["flags"], result.rows["truncation"]["seeds"]) == (1, ["CRASH", "ERR"], 1)


@pytest.mark.parametrize(
    ("name", "mention"), [("gone.py:build", "gone.py"), ("gone:build", "gone"), ("Mine.py:make", "make")]
)
def test_a_plugin_that_is_not_there_is_bad_input(live, name, mention):
    plugin("")
    assert live(strategies=name).refused(mention)


WITH_OPTIONS = """
from typing import NamedTuple
from agent_framework import SlidingWindowStrategy

class Options(NamedTuple):
    groups: int = 30

def build(context):
    return SlidingWindowStrategy(keep_last_groups=context.options(Options).groups)
"""


def test_each_value_of_a_plugins_option_is_a_row_of_its_own(live):
    name = plugin(WITH_OPTIONS)
    rows = live(strategies=f"{name},{name}:groups=6,sliding_window", **SHORT).rows
    assert rows[name]["facts_kept"] > rows[f"{name}:groups=6"]["facts_kept"] == rows["sliding_window"]["facts_kept"]


@pytest.mark.parametrize(("option", "mention"), [("group=6", "no option 'group'"), ("groups=many", "valid integer")])
def test_an_option_that_a_plugin_cannot_use_is_refused_before_the_run(live, option, mention):
    assert live(strategies=f"{plugin(WITH_OPTIONS)}:{option}").refused("Mine.py", mention)


ORPHANING = """
def build(context):
    async def run(messages):
        for message in messages[:-4]:
            if message.role == "tool":
                message.additional_properties["_excluded"] = True
        return True
    return run
"""
SUMMARISING = """
from agent_framework import SummarizationStrategy
def build(context):
    return SummarizationStrategy(client=context.summarizer)
"""


def test_orphans_and_idleness_are_flagged_and_a_plugins_summaries_are_metered(live):
    idle = plugin("def build(context):\n    async def run(messages): return True\n    return run", "idle.py")
    names = [plugin(ORPHANING, "orphans.py"), idle, plugin(SUMMARISING, "summary.py")]
    result = live(strategies=",".join(names), fill=0.8, min_correctness=0)
    assert {flag.partition(":")[0] for flag in result.rows[names[0]]["flags"]} >= {"ORPHAN", "EXCL"}
    assert (result.rows[idle]["flags"], result.rows[names[2]]["summarizer_usd"] > 0) == (["IDLE"], True)
    assert result.cell["verdict"]["strategy"] not in names[:2]


def test_the_worked_example_breaks_the_cache_once_for_each_batch(live):
    name = f"{ROOT}/examples/observation_masking.py:build"
    rows = live(strategies=name, tool_turns=9, fill=2).rows
    edits = [call for call in records(strategy=name)[0].calls if call.changed_at is not None]
    assert (len(edits), rows[name]["tokens_left"] < 0.7 * rows["none"]["tokens_left"]) == (2, True)


def test_a_plugins_error_has_its_line_and_its_prints_stay_out_of_the_results(live):
    Path("noisy.py").write_text(
        "async def compact(messages):\n    print('here')\n    raise KeyError('oops')\nbuild = lambda _: compact"
    )
    result = live(strategies="noisy.py:build")
    assert result.rows["noisy.py:build"]["flags"] == ["CRASH", "ERR"]
    assert "here\n" in result.err
    assert "KeyError: 'oops' (noisy.py, line 3)" in result.err


CLIPPING = """
from agent_framework import Content

def build(context):
    async def clip(messages):
        results = [part for message in messages for part in message.contents if part.type == "function_result"]
        long = [result for result in results if len(result.result) > 2100]
        for result in long:
            result.result = f"{result.result[:1000]} [... cut ...] {result.result[-1000:]}"
            result.items = [Content.from_text(result.result)]
        return bool(long)
    return clip
"""


def test_a_plugin_that_shortens_results_as_they_arrive_has_acted_though_no_prefix_broke(live):
    name = plugin(CLIPPING)
    result = live(strategies=name, **SHORT | {"fill": 0.9})
    assert not any(call.changed_at for call in records(strategy=name)[0].calls if call.phase == "conversation")
    assert result.rows[name]["seed_usd"] < result.rows["none"]["seed_usd"]
    assert "IDLE" not in result.rows[name]["flags"]
    assert "no strategy changed a prompt" not in result.cell["verdict"]["text"]
