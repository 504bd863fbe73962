"""The plain function, and what a cut does with each API's own features."""

import json

import pytest

from cachebench.pricing.lists import listed_rates
from cachebench.simulator.cache_rules import rules_of
from cachebench_agent import compact
from cachebench_agent.conversation import Usage
from cachebench_agent.transport.prices import cache_settings, list_price
from cachebench_agent.wire.apis import APIS
from cachebench_agent.wire.markers import markers_of
from tests.wire.support import order, report

SHORT, HOUR = ({"cache_control": {"type": "ephemeral", **ttl}} for ttl in ({}, {"ttl": "1h"}))


def text(words, kind="text", **fields):
    return {"type": kind, "text": words, **fields}


def claude(crates, **fields):
    history = []
    for number in range(crates):
        call = {"type": "tool_use", "id": f"c{number}", "name": "inspect_crate", "input": {}}
        result = {"type": "tool_result", "tool_use_id": f"c{number}", "content": report(number, 2_000)}
        history += [
            {"role": "user", "content": [text(order(number))]},
            {"role": "assistant", "content": [call]},
            {"role": "user", "content": [result]},
            {"role": "assistant", "content": [text("Done.")]},
        ]
    tools = [{"name": "inspect_crate", "input_schema": {}}]
    return {"model": "claude-sonnet-5", "system": "Inspect.", "tools": tools, "messages": history[:-1]} | fields


def items(crates):
    return [
        item
        for number in range(crates)
        for item in (
            {"role": "user", "content": order(number)},
            {"type": "function_call", "call_id": f"c{number}", "name": "inspect_crate", "arguments": "{}"},
            {"type": "function_call_output", "call_id": f"c{number}", "output": report(number, 2_000)},
        )
    ]


def marked(body, markers):
    for place, marker in markers.items():
        body["messages"][place]["content"][-1].update(marker)
    return body


def test_a_request_that_fits_is_returned_as_it_is():
    body = claude(2)
    assert compact(body, 100_000) is body


def test_the_prompt_only_grows_between_cuts_with_or_without_state():
    state, last, cuts = {}, [], 0
    for crates in range(1, 16):
        sent = compact(claude(crates), 3_000, state=state)["messages"]
        state = json.loads(json.dumps(state))
        assert sent == compact(claude(crates), 3_000)["messages"]
        assert len(json.dumps(sent)) < 3_000 * 5
        cuts += sent[: len(last)] != last
        last = sent
    assert 2 <= cuts <= 7


@pytest.mark.parametrize(
    ("markers", "top", "expected"),
    [
        ({}, {}, []),
        ({}, HOUR, [HOUR, HOUR]),
        ({-1: SHORT}, {}, [SHORT, SHORT]),
        ({0: HOUR}, {}, [HOUR, HOUR]),
        ({0: HOUR, -1: SHORT}, {}, [HOUR, SHORT]),
    ],
    ids=["caching off", "automatic", "on the last block", "only on what is cut", "two lifetimes"],
)
def test_a_cut_leaves_the_instructions_and_the_history_marked(markers, top, expected):
    sent = compact(marked(claude(12, **top), markers), 3_000)
    assert len(sent["messages"]) < 20
    assert markers_of(APIS["messages"], sent) == expected
    assert sent["system"] == ([text("Inspect.", **expected[0])] if expected else "Inspect.")


def test_the_oldest_of_four_markers_makes_way_for_one_on_the_instructions():
    sent = compact(marked(claude(2), dict.fromkeys((0, 2, 4, 6), SHORT)), 100_000)
    assert sent == marked(claude(2, system=[text("Inspect.", **SHORT)]), dict.fromkeys((2, 4, 6), SHORT))


def test_without_instructions_the_last_tool_that_is_loaded_is_marked():
    tools = [{"name": "a", "input_schema": {}}, {"name": "b", "input_schema": {}, "defer_loading": True}]
    assert compact(claude(1, system=None, tools=tools, **SHORT), 100_000)["tools"] == [tools[0] | SHORT, tools[1]]


def test_openais_explicit_cache_is_not_turned_off_by_a_cut():
    marker, history = {"prompt_cache_breakpoint": {"mode": "explicit"}}, items(12)
    history[0]["content"] = [text(order(0), "input_text", **marker)]
    sent = compact({"input": [{"role": "developer", "content": "Inspect."}, *history]}, 3_000)["input"]
    assert sent[0]["content"] == [text("Inspect.", "input_text", **marker)]
    assert sent[-1]["output"] == [text(report(11, 2_000), "input_text", **marker)]


def test_codexs_tools_project_instructions_and_encrypted_summary_outlast_a_cut():
    opening = [
        {"type": "additional_tools", "role": "developer", "tools": [{"type": "function", "name": "inspect_crate"}]},
        {"role": "user", "content": [text("# AGENTS.md instructions for /p\n\nNever open a crate.", "input_text")]},
    ]
    summary = [{"role": "user", "content": "An early request."}, {"type": "compaction", "encrypted_content": "e"}]
    for kept in (opening, opening + summary):
        sent = compact({"input": [*kept, *items(12)]}, 3_000)["input"]
        assert (sent[: len(kept)], len(sent) < 20, sent.count(opening[0])) == (kept, True, 1)


def test_claudes_project_instructions_and_later_system_messages_outlast_a_cut_in_valid_places():
    body, reminder = claude(12), text("<system-reminder>Never open a crate.</system-reminder>")
    added = {"role": "system", "content": [{"type": "tool_addition", "name": "weigh"}]}
    body["messages"][0]["content"].insert(0, reminder)
    body["messages"].insert(5, added)
    sent = compact(body, 3_000)["messages"]
    assert (sent[0], len(sent) < 20) == ({"role": "user", "content": [reminder]}, True)
    assert [sent[sent.index(added) + step]["role"] for step in (-1, 1)] == ["user", "assistant"]


@pytest.mark.parametrize(
    "fields",
    [{"previous_response_id": "r"}, {"conversation": {"id": "c"}}, {"input": [{"id": "msg_1"}, *items(12)]}],
    ids=["response", "conversation", "item reference"],
)
def test_history_that_the_server_holds_is_left_alone(fields):
    body = {"input": items(12)} | fields
    assert compact(body, 3_000) is body


@pytest.mark.parametrize(
    "model", ["gpt-5.6-luna", "gpt-5.4-mini", "claude-haiku-5-5", "claude-opus-5-5", "anthropic/claude-sonnet-4-6"]
)
def test_prices_and_lifetime_are_those_that_the_forecast_assumes(model):
    rates = listed_rates(model, None)
    assert cache_settings({"model": model}, [], "127.0.0.1") == {
        "cache_lifetime": rules_of(model).lifetime,
        "read_price": rates.base.cached,
        "write_price": rates.base.write_rate(),
        "price_line": rates.long_above,
    }


def test_a_longer_cache_has_its_own_lifetime_and_price_and_an_unknown_model_has_neither():
    hour = cache_settings({"model": "claude-sonnet-5"}, [HOUR], "api.anthropic.com")
    half_day = cache_settings({"model": "gpt-6-luna", "prompt_cache_options": {"ttl": "12h"}}, [], "api.openai.com")
    assert [(one["cache_lifetime"], one["write_price"]) for one in (hour, half_day)] == [(3_600, 4), (43_200, 0.25)]
    assert cache_settings({"model": "my-deployment"}, [], "127.0.0.1") == {}


@pytest.mark.parametrize(
    ("model", "usage", "usd"),
    [
        (
            "claude-sonnet-5",
            Usage(input=10**6, cached=500_000, written=400_000, written_1h=100_000, output=1_000),
            1.46,
        ),
        ("gpt-5.6-luna", Usage(input=272_000, cached=0, written=0), 0.0544),
        ("gpt-5.6-luna", Usage(input=272_001, cached=0, written=0), 0.1088004),
        ("gpt-5.6-luna", Usage(input=100_000, written=100_000, written_12h=100_000), 0.05),
        ("my-deployment", Usage(input=1), None),
    ],
)
def test_a_call_is_priced_by_its_size_and_the_lifetime_of_its_writes(model, usage, usd):
    assert list_price(usage, model, "127.0.0.1") == pytest.approx(usd)


LONG = report(0, 100_000)
EXITED = {"stderr": "", "outcome": {"type": "exit", "exit_code": 0}}


@pytest.mark.parametrize(
    ("call", "result"),
    [
        ({"type": "shell_call", "action": {"commands": ["ls"]}}, {"output": [{"stdout": LONG} | EXITED]}),
        ({"type": "apply_patch_call", "operation": {"path": "a.py", "diff": LONG}}, {"output": "Done."}),
        ({"type": "program", "code": "1"}, {"result": LONG}),
    ],
    ids=["a shell's output", "a patch", "a result of another shape"],
)
def test_a_built_in_tools_huge_item_is_clipped_or_left_out(call, result):
    step = [call | {"call_id": "big"}, result | {"type": f"{call['type']}_output", "call_id": "big"}]
    sent = compact({"input": [*items(2), *step]}, 4_000)["input"]
    assert len(json.dumps(sent)) < 4_000 * 5
    assert [item["type"] for item in sent if item.get("call_id") == "big"] in ([], [item["type"] for item in step])
