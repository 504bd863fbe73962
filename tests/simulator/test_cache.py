import pytest
from hypothesis import given
from hypothesis import strategies as st

from cachebench.prompts.prefix import PrefixIndex
from cachebench.prompts.prompt import Prompt
from cachebench.prompts.tokens import Tokenizer
from cachebench.settings.simulator import SimulatorSettings
from cachebench.simulator.cache import PromptCache
from cachebench.simulator.cache_rules import rules_of
from cachebench.simulator.engine import CompletionRequest, Simulator
from cachebench.simulator.profile import profile_for
from cachebench_agent.conversation import Message, ToolSpec

OPENING = Message("system", "You are an assistant who reads very long letters.")


def simulator(model, **overrides):
    return Simulator(profile_for(model, SimulatorSettings(**overrides), tokenizer="estimator", reply_tokens=10))


def send(provider, *texts, tools=(), **request):
    messages = (OPENING, *(Message("user", text) for text in texts))
    return provider.complete(CompletionRequest(Prompt(tools, messages), **request))


def tokens(count, letter="a"):
    return letter * 4 * count


def test_a_prefix_cache_has_a_minimum_and_rounds_down_to_blocks():
    provider = simulator("gpt-4o")
    assert [send(provider, tokens(900)).cached_tokens for _ in range(2)] == [0, 0]
    assert [send(provider, tokens(1300, "b")).cached_tokens for _ in range(2)] == [0, 1280]


def test_a_shared_prefix_that_ends_inside_a_message_earns_nothing_on_a_breakpoint_cache():
    seconds = {}
    for model in ("vllm", "gpt-5.6-luna"):
        provider = simulator(model)
        send(provider, tokens(5000) + "one")
        seconds[model] = send(provider, tokens(5000) + "two")
    assert seconds["vllm"].cached_tokens == 5008
    assert (seconds["gpt-5.6-luna"].cached_tokens, seconds["vllm"].written_tokens) == (0, None)
    assert seconds["gpt-5.6-luna"].written_tokens == seconds["gpt-5.6-luna"].input_tokens


@pytest.mark.parametrize(("added", "hits"), [(20, True), (21, False)])
def test_a_breakpoint_is_found_only_within_the_look_back(added, hits):
    provider = simulator("claude-sonnet-5")
    first = send(provider, tokens(2000))
    second = send(provider, tokens(2000), *["more"] * added)
    assert second.cached_tokens == (first.input_tokens if hits else 0)
    assert second.cached_tokens + second.written_tokens == second.input_tokens


def test_a_prefix_expires_unless_a_read_renews_it():
    provider = simulator("claude-sonnet-5")
    hits = [bool(send(provider, tokens(2000), clock=clock).cached_tokens) for clock in (0, 299, 598, 900)]
    assert hits == [False, True, True, False]


def share_read(model, pause, **overrides):
    provider = simulator(model, **overrides)
    first = send(provider, tokens(50_000))
    return send(provider, tokens(50_000), "more", clock=pause).cached_tokens / first.input_tokens


def test_gpt_before_5_6_follows_a_plain_timer_and_reads_in_blocks_of_128():
    assert [round(share_read("gpt-5.4", pause), 2) for pause in (1, 300, 301)] == [1, 1, 0]
    provider = simulator("gpt-5.5")
    reads = [send(provider, tokens(3000), *["more " * 300] * n, clock=200 * n).cached_tokens for n in range(1, 6)]
    assert all(read % 128 == 0 for read in reads)
    assert any(read % 2048 for read in reads)


def test_gemini_reads_part_of_a_kept_prefix():
    assert share_read("gemini-3.1-pro-preview", 0) == pytest.approx(0.87, abs=0.01)


def test_gpt_5_6_reads_all_or_nothing():
    assert [share_read("gpt-5.6-luna", pause) for pause in (0, 1799, 1801)] == [1, 1, 0]


def test_a_pause_within_claudes_hour_hits():
    shares = [share_read("claude-opus-4-6", pause, sim_cache_lifetime=3600) for pause in (0, 1800, 3601)]
    assert shares == [1, 1, 0]


@pytest.mark.parametrize("model", ["gpt-5.5", "gemini-3.1-pro-preview", "claude-sonnet-5"])
def test_equal_prompts_read_the_same_whatever_their_words(model):
    reads = set()
    for letter in "abcdef":
        provider = simulator(model)
        reads.add(tuple(send(provider, tokens(9000, letter), clock=200 * n).cached_tokens for n in range(4)))
    assert len(reads) == 1


def test_each_part_of_a_prefix_ages_from_its_own_last_use():
    provider = simulator("gpt-5.4")
    send(provider, tokens(10_000), tokens(10_000, "b"))
    send(provider, tokens(10_000), "another branch", clock=250)
    read = send(provider, tokens(10_000), tokens(10_000, "b"), clock=500).cached_tokens
    assert read == pytest.approx(10_000, rel=0.02)


def prompt(*texts):
    return Prompt((), (OPENING, *(Message("user", text) for text in texts)))


def cache(model, **differences):
    return PromptCache(rules_of(model).model_copy(update=differences), Tokenizer(len))


def test_an_entry_lasts_as_long_as_the_request_that_stored_it_asked():
    claude = cache("claude-sonnet-5")
    claude.use(prompt(tokens(2000)), "auto", 0, lifetime=3600)
    assert [bool(claude.use(prompt(tokens(2000)), "auto", now).read) for now in (3000, 3400)] == [True, False]


@pytest.mark.parametrize("marked", [True, False])
def test_claude_reads_the_opening_after_a_cut_only_if_it_was_marked(marked):
    claude, instructions = cache("claude-sonnet-5"), Message("system", tokens(500))
    prompts = (Prompt((), (instructions, Message("user", text))) for text in ("long", "cut"))
    assert [claude.use(one, "auto", 0, marks_opening=marked).read >= 2000 for one in prompts] == [False, marked]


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
