"""The printed code, run with the framework's own clients, sends what the trial sent."""

import asyncio
import json
import re
import sys
from itertools import pairwise, product
from pathlib import Path
from types import ModuleType

import pytest
from agent_framework import (
    Agent,
    AgentSession,
    ContextProvider,
    FunctionTool,
    HistoryProvider,
    InMemoryHistoryProvider,
    Message,
    chat_middleware,
)
from tiktoken import Encoding

from cachebench.prompts.tokens import usual_token_scale
from cachebench.providers.routes import ROUTES, SIM, Target
from cachebench.reference.media import messages_with_media
from cachebench.run.plan import plan_cell
from cachebench.run.shipping import code_to_ship
from cachebench.settings.experiment import Experiment
from cachebench.strategies import catalog
from cachebench.strategies.requirements import why_unusable
from cachebench.trial.controller import RunController
from cachebench.trial.trial import run_trial
from tests.support import COMPOSED, KEY, PRICES, ROOT, FixedCredential, error

GPT, CLAUDE = "gpt-5.6-luna", "claude-sonnet-5-5"
MODELS = {"anthropic": CLAUDE, "openrouter": f"anthropic/{CLAUDE}", "mistral": "mistral-large", "ollama": "llama.cpp"}
TINY = {
    "context_window": 6000,
    "max_output_tokens": 400,
    "fill": 0,
    "tool_turns": 3,
    "markers_per_tool": 2,
    "tool_result_tokens": 1200,
    "filler_turns": 3,
    "filler_tokens": 700,
    "record_target_tokens": 200,
    "min_groups_before_repeat": 1,
    "user_trigger_fraction": 0.5,
    "keep_last_tool_groups": 1,
    "keep_tail_groups": 2,
    "sweeping_question": True,
    "probe_repeats": 1,
    "combined_repeats": 0,
    "force_tool_calls": False,
    **PRICES,
}
RANDOM_IDS = r'\b(rs|msg|fc)_[0-9a-f]{32}|(?<="encrypted_content": ")[^"]+|(?<=call_id=)[0-9a-f-]{36}'
RECORDING_PLUGIN = """
from maf_compaction import ToolResultAnchoredSummarizationCompactionStrategy
from sizes import TRIGGER

def build(context):
    return ToolResultAnchoredSummarizationCompactionStrategy(
        max_input_tokens=context.max_input_tokens, tokenizer=context.tokenizer, trigger_fraction=TRIGGER
    )
"""
AS_DIGEST = """
from dataclasses import dataclass
from cachebench_agent import Digest, StrategyBundle

@dataclass
class Options:
    keep_tokens: int = 24_000
    fetch: bool = False

def build(context):
    options = context.options(Options)
    digest = Digest(
        context.max_input_tokens + context.prefix_tokens,
        keep_tokens=options.keep_tokens,
        read_price=context.read_price,
        write_price=context.write_price,
        clock=context.clock,
    )
    tools = [digest.fetch_tool()] if options.fetch else []
    return StrategyBundle(middleware=[digest], tools=tools, counters=lambda: digest.counters)
"""
MASKING = f"{ROOT}/examples/observation_masking.py:build"
needs_maf = pytest.mark.skipif(bool(why_unusable("maf-compaction")), reason="maf-compaction cannot run here")
# The most involved strategy that this framework can run.
RICHEST = "token_budget_summarize" if why_unusable("maf-compaction") else COMPOSED


@pytest.fixture(autouse=True)
def _no_script_and_no_salt(monkeypatch):
    """A user's agent has neither: the model calls the tools, and the prompt starts with the instructions."""
    monkeypatch.setattr("cachebench.trial.trial.new_salt", lambda: "1")
    monkeypatch.setattr("cachebench.trial.meter.salted", lambda salt, messages, options: (messages, dict(options)))
    monkeypatch.setattr(Target, "needs_steady_tool_choice", False)
    monkeypatch.setattr(sys, "path", list(sys.path))


def users_client(route, model):
    """Build a client as the framework's documentation does."""
    url = ROUTES[route].url
    if route == "anthropic":
        from agent_framework_anthropic import AnthropicClient

        return AnthropicClient(model=model)
    if route == "mistral":
        from agent_framework_mistral import MistralChatClient

        return MistralChatClient(model=model, api_key=KEY, server_url=url)
    if route == "ollama":
        from agent_framework_ollama import OllamaChatClient

        return OllamaChatClient(model=model, host=url)
    if route == "foundry":
        from agent_framework_foundry import FoundryChatClient

        return FoundryChatClient(project_endpoint=url, model=model, credential=FixedCredential())
    from agent_framework_openai import OpenAIChatClient, OpenAIChatCompletionClient

    kind = OpenAIChatClient if ROUTES[route].stores_history else OpenAIChatCompletionClient
    return kind(model, api_key=KEY, **{"azure_endpoint" if route.startswith("azure") else "base_url": url})


def imported(code):
    module = ModuleType("my_agent")
    exec(code, vars(module))
    return module


def converse(code, client, workload, *, stream=False, **arguments):
    schema = {"type": "object", "properties": {}}
    tools = [
        FunctionTool(name=one.tool, description=one.description, func=lambda one=one: one.result, input_model=schema)
        for one in workload.lookups
    ]
    agent, session = imported(code).build_agent(client, workload.instructions, tools, **arguments), AgentSession()

    async def every_turn():
        for turn in workload.turns:
            reply = agent.run(messages_with_media(turn), session=session, stream=stream)
            await (reply.get_final_response() if stream else reply)

    asyncio.run(every_turn())


def as_sent(requests):
    """The order of a request's options is free, and random ids are numbered as they appear."""
    numbers = {}

    def numbered(issued):
        return str(numbers.setdefault(issued[0], len(numbers)))

    def text(body):
        options = {"options": sorted(body["options"].items())} if "options" in body else {}
        return re.sub(RANDOM_IDS, numbered, json.dumps(sorted((body | options).items())))

    return [(seen.path, seen.headers.get("anthropic-beta"), text(seen.body)) for seen in requests]


def measured_and_shipped(serve, route, strategy, *, intercept=None, **settings):
    model = MODELS.get(route, GPT)
    server = serve(model=model, intercept=intercept)
    # Claude counts more tokens for the same text, and this strategy needs room for its record.
    if strategy == COMPOSED:
        settings["context_window"] = round(TINY["context_window"] * usual_token_scale(model))
    plan = plan_cell(Experiment.parse(TINY | settings | {"provider": f"{route}:{model}", "strategies": strategy}), "r")
    record = run_trial(plan.setup, catalog.find(strategy), 1, RunController()).record
    assert record.status == "completed", record.error
    assert strategy == "none" or any(call.changed_at is not None for call in record.calls), "it never compacted"
    calls = zip(server.seen, record.calls, strict=True)
    measured = as_sent(seen for seen, call in calls if call.phase == "conversation" and call.outcome == "ok")
    Path(plan.results).mkdir(parents=True)
    Path(plan.results, "trial.jsonl").write_text(record.to_line() + "\n")
    code, server = code_to_ship(plan, strategy), serve(model=model, intercept=intercept)
    workload, stream = plan.setup.source.workload(1), plan.setup.settings.stream
    converse(code, users_client(route, model), workload, stream=stream, cache_key="cachebench-1")
    return measured, as_sent(server.seen)


def cases(every, *, quick):
    """All but the `quick` ones wait for the longer suite."""
    return [pytest.param(*case, marks=() if case in quick else pytest.mark.ops) for case in every]


@pytest.mark.parametrize(
    ("route", "agent", "strategy"),
    cases(
        product([route for route in ROUTES if route != SIM], ("plain", "harness"), (RICHEST, "digest")),
        quick=[
            ("openai", "plain", RICHEST),
            ("openai-responses", "harness", RICHEST),
            ("anthropic", "plain", "digest"),
        ],
    ),
)
def test_on_each_route_it_sends_the_measured_bytes(serve, route, agent, strategy):
    measured, shipped = measured_and_shipped(serve, route, strategy, agent=agent)
    assert shipped == measured


@pytest.mark.parametrize("name", cases([(name,) for name in [*catalog.CATALOG, "notes", MASKING]], quick=[("digest",)]))
def test_for_each_strategy_it_sends_the_measured_bytes(serve, name):
    if why_unusable(catalog.find(name).requires):
        pytest.skip("it cannot run on this framework")
    settings = {"tool_turns": 5, "tool_result_tokens": 900} if ":" in name else {}
    measured, shipped = measured_and_shipped(serve, "openai", name, **settings)
    assert shipped == measured


@pytest.mark.ops
@pytest.mark.parametrize(
    ("route", "settings"),
    [
        ("openai", {"stream": True}),
        ("openai-responses", {"reasoning_effort": "low", "tokenizer": "tiktoken", "no_temperature": True}),
        ("anthropic", {"cache_lifetime": "1h", "summary_max_tokens": 300, "preserve_prompt_cache": True}),
        pytest.param("openai-responses", {"media_profile": "select_pdf", "media_tokens": 100}, marks=needs_maf),
    ],
    ids=["streamed", "reasoning", "one hour", "media"],
)
def test_other_settings_reach_the_printed_code(serve, monkeypatch, route, settings):
    # Strategies count random ids as text, and tiktoken's count of them varies enough to move a cut between two runs.
    encode, ids = Encoding.encode_ordinary, re.compile("[0-9a-f]{32}")
    monkeypatch.setattr(Encoding, "encode_ordinary", lambda encoding, text: encode(encoding, ids.sub("", text)))
    measured, shipped = measured_and_shipped(serve, route, RICHEST, **settings)
    assert shipped == measured


@needs_maf
@pytest.mark.parametrize("agent", ["plain", pytest.param("harness", marks=pytest.mark.ops)])
def test_a_plugin_keeps_its_recall_tool_and_its_own_imports(serve, agent):
    Path("mine").mkdir()
    Path("mine/sizes.py").write_text("TRIGGER = 0.4")
    Path("mine/records.py").write_text(RECORDING_PLUGIN)
    measured, shipped = measured_and_shipped(serve, "anthropic", "mine/records.py:build", agent=agent)
    assert shipped == measured
    assert any('"tool_choice", {"type": "tool"' in body for _, _, body in shipped)


def test_an_option_that_the_model_rejected_is_left_out(serve):
    def refuse(seen):
        return "temperature" in seen.body and error(400, "Unsupported parameter: 'temperature'.")

    measured, shipped = measured_and_shipped(serve, "openai", "truncation", intercept=refuse)
    assert shipped == measured


def simulated_plan(strategy, **settings):
    return plan_cell(Experiment.parse(TINY | settings | {"strategies": strategy}), "r")


@pytest.mark.parametrize(
    ("route", "turns_the_cache_on"), [("anthropic", "cache_control"), ("openai-responses", "prompt_cache_key")]
)
def test_code_from_a_simulated_cell_gets_cache_hits_with_any_client(serve, route, turns_the_cache_on):
    model = MODELS.get(route, GPT)
    plan, server = simulated_plan("truncation", provider=f"sim:{model}"), serve(model=model)
    converse(code_to_ship(plan, "truncation"), users_client(route, model), plan.setup.source.workload(1))
    assert all(turns_the_cache_on in seen.body for seen in server.seen)
    assert server.totals["cached_tokens"] > 0


def test_the_code_warns_on_another_version_than_was_measured(serve):
    serve()
    code, client = code_to_ship(simulated_plan("truncation"), "truncation"), users_client("openai", GPT)
    with pytest.warns(UserWarning, match=r"measured on agent-framework-core 1\.0\.0, not 1\."):
        imported(re.sub(r'("agent-framework-core": )"[^"]+"', r'\1"1.0.0"', code)).build_agent(client, "Help.")


def test_the_code_says_how_much_of_the_window_it_leaves_for_instructions_and_tools():
    plan = plan_cell(Experiment.parse({"workload": "agentic", "context_window": 120_000}), "r")
    prefix = plan.setup.cell.workload["prefix_tokens"]
    assert f"allows {prefix:,} tokens for instructions" in code_to_ship(plan, "truncation")


def test_the_code_for_digest_is_a_few_lines():
    lines = [line for line in code_to_ship(simulated_plan("digest"), "digest").splitlines() if line.strip()]
    assert len(lines) <= 30


@pytest.mark.parametrize("provider", ["sim", f"openai:{GPT}"])
def test_replies_are_capped_only_if_that_was_asked_for(serve, provider):
    def cap(code, **arguments):
        server = serve()
        asyncio.run(imported(code).build_agent(users_client("openai", GPT), "Help.", **arguments).run("Hello."))
        return server.seen[0].body.get("max_completion_tokens")

    serve()
    unasked = {name: value for name, value in TINY.items() if name != "max_output_tokens"}
    code = code_to_ship(plan_cell(Experiment.parse(unasked | {"provider": provider}), "r"), "digest")
    asked = code_to_ship(simulated_plan("digest", provider=provider), "digest")
    assert (cap(code), cap(asked), cap(asked, default_options={"max_tokens": 77})) == (None, 400, 77)


class Retrieval(ContextProvider):
    async def before_run(self, *, agent, session, context, state):
        context.extend_instructions(self.source_id, "The shop closes at six.")


class Stored(HistoryProvider):
    """A history that is kept outside the session, as in a database."""

    def __init__(self):
        super().__init__("stored")
        self.rows = []

    async def get_messages(self, session_id, **others):
        return list(map(Message.from_json, self.rows))

    async def save_messages(self, session_id, messages, **others):
        self.rows += (message.to_json() for message in messages)


@pytest.mark.parametrize("through", ["with_compaction", "build_agent"])
def test_the_users_own_agent_keeps_its_middleware_providers_history_and_options(serve, through):
    calls, history, plan, server = [], Stored(), simulated_plan("digest"), serve()

    @chat_middleware
    async def counting(context, call_next):
        calls.append(context)
        await call_next()

    own = {"middleware": [counting], "context_providers": [history, Retrieval("shop")], "name": "clerk"}
    module, client = imported(code_to_ship(plan, "digest")), users_client("openai", GPT)
    if through == "build_agent":
        agent = module.build_agent(client, "Help.", default_options={"top_p": 0.5}, **own)
    else:
        agent = module.with_compaction(Agent(client, "Help.", default_options={"top_p": 0.5}, **own))

    async def every_turn():
        session = AgentSession()
        for turn in range(12):
            await agent.run(f"Note {turn}: {'some words to fill the window ' * 100}", session=session)

    asyncio.run(every_turn())
    assert (len(calls), len(history.rows)) == (12, 24)
    assert all("closes at six" in seen.text and seen.body["top_p"] == 0.5 for seen in server.seen)
    sent = [seen.body["messages"] for seen in server.seen]
    cuts = sum(later[: len(earlier)] != earlier for earlier, later in pairwise(sent))
    assert (0 < cuts < 4, len(sent[-1]) < 24) == (True, True)


class Articles(ContextProvider):
    async def before_run(self, *, agent, session, context, state):
        state["turn"] = state.get("turn", 0) + 1
        context.extend_messages(self.source_id, [Message("user", [f"Article {state['turn']} says to be brief."])])


@pytest.mark.parametrize("strategy", ["digest", "truncation"])
@pytest.mark.parametrize(
    "providers",
    [
        lambda: [Articles("articles")],
        lambda: [InMemoryHistoryProvider(), Articles("articles")],
        lambda: [InMemoryHistoryProvider(store_context_messages=True), Articles("articles")],
    ],
    ids=["before the history", "after it", "stored"],
)
def test_until_it_cuts_an_agent_with_retrieval_sends_what_it_sent_before(serve, strategy, providers):
    def look_up() -> str:
        """Look the order up."""
        return "It has shipped."

    def sent(change):
        server, session = serve(), AgentSession()
        agent = change(Agent(users_client("openai", "m"), "Help.", tools=[look_up], context_providers=providers()))

        async def every_turn():
            for turn in range(3):
                await agent.run(f"Order {turn}: call look_up.", session=session)

        asyncio.run(every_turn())
        return [[(one["role"], one.get("content")) for one in seen.body["messages"]] for seen in server.seen]

    before = sent(lambda agent: agent)
    assert len(before) == 6
    assert sent(imported(code_to_ship(simulated_plan(strategy), strategy)).with_compaction) == before


def test_what_would_not_compact_as_it_was_measured_is_refused_or_warned_of(serve):
    serve()
    plan, client = simulated_plan("digest,truncation"), users_client("openai-responses", GPT)
    digest, truncation = (imported(code_to_ship(plan, name)) for name in ("digest", "truncation"))
    with pytest.raises(ValueError, match="take store out"):
        digest.build_agent(client, "Help.", default_options={"store": True})
    with pytest.raises(ValueError, match="already has"):
        truncation.with_compaction(digest.build_agent(client, "Help."))
    with pytest.warns(UserWarning, match="Stored does not store what a strategy dropped"):
        truncation.build_agent(client, "Help.", context_providers=[Stored()])


def test_a_plugin_with_digests_options_prices_and_middleware_measures_and_ships_as_digest_does(serve):
    Path("mine.py").write_text(AS_DIGEST)
    measured, sent = measured_and_shipped(serve, "openai", "mine.py:build:keep-tokens=900:fetch=true")
    Path("runs").rename("before")
    assert sent == measured
    assert measured == measured_and_shipped(serve, "openai", "digest", digest_keep_tokens=900, digest_fetch=True)[0]


def test_only_the_baselines_and_hooks_need_cachebench_itself():
    plan = simulated_plan("all")
    assert [
        name for name in plan.strategies if re.search(r"(from|import) cachebench\b", code_to_ship(plan, name))
    ] == []


@needs_maf
def test_the_imports_of_code_that_the_last_release_printed_still_work():
    from cachebench.strategies.baselines import RecentTurns, cue_word_notes, current_labelled_facts, every_labelled_fact
    from cachebench.strategies.hooks import (
        PdfOnlyUserSummary,
        decline,
        describe,
        rewrite_dropping_media,
        rewrite_sole_text,
    )
    from cachebench.strategies.maf import media

    assert media.PdfOnlyUserSummary is PdfOnlyUserSummary
    baselines = [RecentTurns, cue_word_notes, current_labelled_facts, every_labelled_fact]
    assert all(
        map(callable, [*baselines, PdfOnlyUserSummary, decline, describe, rewrite_dropping_media, rewrite_sole_text])
    )
