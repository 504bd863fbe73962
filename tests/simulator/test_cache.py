import pytest
from hypothesis import given
from hypothesis import strategies as st

from cachebench.prompts.prefix import PrefixIndex
from cachebench.prompts.prompt import Prompt, PromptMessage, ToolSpec
from cachebench.prompts.tokens import Tokenizer
from cachebench.settings.simulator import SimulatorSettings
from cachebench.simulator.cache_rules import rules_of
from cachebench.simulator.engine import Request, Simulator
from cachebench.simulator.profile import profile_for

OPENING = PromptMessage("system", "You are an assistant who reads very long letters.")


def simulator(model, **overrides):
    return Simulator(profile_for(model, SimulatorSettings(**overrides), tokenizer="estimator", reply_tokens=10))


def send(provider, *texts, tools=(), **request):
    messages = (OPENING, *(PromptMessage("user", text) for text in texts))
    return provider.complete(Request(Prompt(tools, messages), **request))


def tokens(count, letter="a"):
    return letter * 4 * count


def test_a_prefix_cache_has_a_minimum_and_rounds_down_to_blocks():
    provider = simulator("gpt-4o")
    assert [send(provider, tokens(900)).cached_tokens for _ in range(2)] == [0, 0]
    assert [send(provider, tokens(1300, "b")).cached_tokens for _ in range(2)] == [0, 1280]


def test_a_shared_prefix_that_ends_inside_a_message_earns_nothing_on_a_breakpoint_cache():
    seconds = {}
    for model in ("gpt-4o", "gpt-5.6-luna"):
        provider = simulator(model)
        send(provider, tokens(5000) + "one")
        seconds[model] = send(provider, tokens(5000) + "two")
    assert seconds["gpt-4o"].cached_tokens == 4992
    assert (seconds["gpt-5.6-luna"].cached_tokens, seconds["gpt-4o"].written_tokens) == (0, None)
    assert seconds["gpt-5.6-luna"].written_tokens == seconds["gpt-5.6-luna"].input_tokens


@pytest.mark.parametrize(("added", "hits"), [(20, True), (21, False)])
def test_a_breakpoint_is_found_only_within_the_look_back(added, hits):
    provider = simulator("claude-sonnet-5")
    first = send(provider, tokens(2000))
    second = send(provider, tokens(2000), *["more"] * added)
    assert second.cached_tokens == (first.input_tokens if hits else 0)
    assert second.cached_tokens + second.written_tokens == second.input_tokens


@pytest.mark.parametrize("model", ["gpt-4o", "claude-sonnet-5"])
def test_a_prefix_expires_unless_a_read_renews_it(model):
    provider = simulator(model)
    hits = [bool(send(provider, tokens(2000), clock=clock).cached_tokens) for clock in (0, 299, 598, 900)]
    assert hits == [False, True, True, False]


@pytest.mark.parametrize(("model", "survives"), [("gpt-5.6-luna", True), ("claude-sonnet-5", False)])
def test_a_new_tool_choice_breaks_only_some_caches_and_new_tools_break_all(model, survives):
    provider, tools = simulator(model), (ToolSpec("look", "Looks.", {}),)
    send(provider, tokens(2000), tools=tools)
    assert bool(send(provider, tokens(2000), tools=tools, tool_choice="none").cached_tokens) == survives
    assert send(provider, tokens(2000), tools=(*tools, ToolSpec("leap", "Leaps.", {}))).cached_tokens == 0


@pytest.mark.parametrize(
    ("model", "family", "minimum"),
    [
        ("gpt-6-luna", "openai", 1024),
        ("openai/gpt-5.4-mini", "openai-earlier", 1024),
        ("claude-haiku-4-5", "anthropic", 4096),
        ("mistral-large-latest", "mistral", 64),
    ],
)
def test_a_models_name_gives_its_rules(model, family, minimum):
    assert (rules_of(model).family, rules_of(model).minimum) == (family, minimum)


def test_each_rule_can_be_overridden():
    provider = simulator("gpt-5.6-luna", sim_cache_look_back=0, sim_cache_minimum=10, sim_cache_block=7)
    send(provider, tokens(100) + "one")
    assert send(provider, tokens(100) + "two").cached_tokens == 112


def test_think_time_beyond_the_lifetime_loses_the_cache_without_being_waited_for(live, serve):
    serve()
    for provider in ("sim", "openai:m"):
        assert live(provider, turn_gap=1700).rows["none"]["seed_hit_pct"] > 85
        assert live(provider, turn_gap=1900).rows["none"]["seed_hit_pct"] < 30


def test_a_named_model_brings_its_prices_and_an_unknown_one_is_refused(live):
    assert live("sim:claude-sonnet-5").cell["prices"]["agent"]["base"] == {
        "input": 2,
        "cached": 0.2,
        "output": 10,
        "write": 2.5,
    }
    assert live("sim:unheard-of").refused("--sim-cache")
    assert live("sim:unheard-of", sim_cache="vllm").refused("--price-input")


segments = st.lists(st.text("ab", max_size=4).map(lambda text: f"<{text}>"), min_size=1, max_size=4)


@given(st.lists(segments, max_size=6), segments)
def test_the_index_finds_the_longest_shared_prefix(earlier, prompt):
    index = PrefixIndex(Tokenizer(len))
    for other in earlier:
        index.add(other)
    text = "".join(prompt)
    shared = [n for n in range(len(text) + 1) if any("".join(other).startswith(text[:n]) for other in earlier)]
    assert index.longest(prompt) == max(shared, default=0)
