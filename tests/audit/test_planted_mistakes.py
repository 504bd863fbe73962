"""An agent with planted mistakes is recorded on sim-server, audited, fixed as the audit says, and recorded again."""

import asyncio
from functools import cache
from itertools import combinations

import pytest
from agent_framework import Agent, ContextProvider, InMemoryHistoryProvider, Message
from agent_framework.anthropic import AnthropicClient

import cachebench
from cachebench_agent import Recorder
from tests.agent.scripted import prose
from tests.audit.agent import FIXES_THAT_MOVE_TEXT, MISTAKES, SupportAgent
from tests.support import ScriptableServer

# One of each kind of cache: asked for, with automatic breakpoints, and of any prefix.
CLAUDE, NEWER_GPT, OLDER_GPT = "claude-sonnet-4-6", "gpt-5.6-luna", "gpt-5.4"
QUICK = [
    *((CLAUDE, (mistake,)) for mistake in MISTAKES),
    (CLAUDE, ("clock", "shuffle")),
    (CLAUDE, ("retrieval", "no_cache")),
    (OLDER_GPT, ("stock", "retrieval")),
]
EVERY = [
    (model, planted)
    for model in (CLAUDE, NEWER_GPT, OLDER_GPT)
    for size in (1, 2)
    for planted in combinations(MISTAKES, size)
    # GPT caches unasked. The older one reads up to a trimmed ending, so trimming pays there.
    if (model == CLAUDE or "no_cache" not in planted) and (model != OLDER_GPT or "trimming" not in planted)
]


@pytest.fixture(scope="module")
def audited(tmp_path_factory):
    @cache
    def record(model, mistakes, fixed, customers=2, turns=6, **transport):
        log = tmp_path_factory.mktemp("agent") / "calls.jsonl"
        # Replies of one length, so that two runs differ only by the fix.
        with ScriptableServer(model=model, sim_reply_spread=0) as server:
            SupportAgent(server, model, log, mistakes, fixed, **transport).serve(customers, turns)
        return cachebench.audit(log)

    def audit(model, mistakes=(), fixed=(), **options):
        # Most fixes give the same clean agent, which is then recorded only once.
        return record(model, frozenset(mistakes) - set(fixed), frozenset(fixed) & FIXES_THAT_MOVE_TEXT, **options)

    return audit


@pytest.mark.parametrize(
    ("model", "planted"),
    [pytest.param(*case, marks=[] if case in QUICK else pytest.mark.ops) for case in EVERY],
    ids=lambda value: value if isinstance(value, str) else "+".join(value),
)
def test_each_mistake_is_named_and_its_fix_saves_what_was_promised(audited, model, planted):
    before, after = audited(model, planted), audited(model, planted, fixed=planted)
    found = {(one.kind, one.where): one for one in before.findings}
    assert found.keys() == {MISTAKES[mistake][:2] for mistake in planted}
    assert all(MISTAKES[mistake][2] in found[MISTAKES[mistake][:2]].fix for mistake in planted)
    assert after.findings == []
    assert before.usd - after.usd == pytest.approx(sum(one.lost_usd for one in before.findings), rel=0.1)


def test_two_mistakes_that_hide_each_other_say_so_and_what_one_fix_alone_saves(audited):
    planted = ("retrieval", "no_cache")
    before = audited(CLAUDE, planted)
    cache_off, retrieval = sorted(before.findings, key=lambda one: one.kind)
    assert (cache_off.hidden_by, retrieval.hidden_by) == ([retrieval.where], [cache_off.where])
    assert cache_off.saving_usd == pytest.approx(before.usd - audited(CLAUDE, planted, ("no_cache",)).usd, rel=0.1)
    assert "this fix alone adds" in str(retrieval)


@pytest.mark.parametrize("model", [NEWER_GPT, "gemini-3-pro-preview"])
def test_a_clean_agent_gets_no_finding_whatever_its_provider_usually_misses(audited, model):
    assert audited(model).findings == []


@pytest.mark.parametrize(
    ("model", "mistake", "kind", "where", "words"),
    [
        (CLAUDE, "late_retrieval", "transient_message", "a user message after the history", "Keep it in the history"),
        (CLAUDE, "window", "history_edit", "the oldest messages", "Keep the whole history"),
    ],
)
def test_a_message_that_comes_and_goes_or_a_sliding_window_is_no_compaction(
    audited, model, mistake, kind, where, words
):
    before, after = audited(model, (mistake,)), audited(model, (mistake,), (mistake,))
    [finding] = before.findings
    assert (finding.kind, finding.where, words in finding.fix) == (kind, where, True)
    assert (before.lost_usd["compaction"], after.findings) == (0, [])
    assert before.usd - after.usd == pytest.approx(finding.lost_usd, rel=0.1)


class Retrieval(ContextProvider):
    async def before_run(self, *, agent, session, context, state):
        state["turn"] = state.get("turn", 0) + 1
        context.extend_messages(self.source_id, [Message("user", [prose(900, state["turn"])])])


def test_the_fix_that_is_printed_for_a_context_provider_works_in_agent_framework(serve):
    async def audit(log, providers):
        serve(model=CLAUDE, sim_reply_spread=0)
        options = {"cache_control": {"type": "ephemeral"}}
        agent = Agent(
            AnthropicClient(model=CLAUDE),
            prose(7000),
            context_providers=providers,
            middleware=[Recorder(log)],
            default_options=options,
        )
        session = agent.create_session()
        for turn in range(5):
            await agent.run(f"Parcel {turn} is late.", session=session)
        return cachebench.audit(log)

    before = asyncio.run(audit("before.jsonl", [Retrieval("articles"), InMemoryHistoryProvider()]))
    [finding] = before.findings
    assert "InMemoryHistoryProvider(store_context_messages=True) first" in finding.fix
    after = asyncio.run(
        audit("after.jsonl", [InMemoryHistoryProvider(store_context_messages=True), Retrieval("articles")])
    )
    assert (after.findings, before.usd - after.usd) == ([], pytest.approx(finding.lost_usd, rel=0.1))


@pytest.mark.parametrize("model", [CLAUDE, OLDER_GPT])
def test_a_name_at_the_top_keeps_conversations_from_sharing_their_opening(audited, model):
    before, after = (audited(model, ("name",), fixed, customers=6, turns=1) for fixed in ((), ("name",)))
    [finding] = before.findings
    assert finding.what == "Line 1 of the instructions holds text that changes from one conversation to the next."
    assert ("cache_control" in finding.fix, finding.calls, after.findings) == (model == CLAUDE, 5, [])
    assert before.usd - after.usd == pytest.approx(finding.lost_usd, rel=0.1)


def test_cuts_that_lowered_the_bill_are_no_loss(audited):
    whole, cut = audited(CLAUDE, customers=1, turns=28), audited(CLAUDE, customers=1, turns=28, digest=9000)
    assert cut.conversations[0].compactions
    assert cut.usd < whole.usd
    assert (cut.findings, sum(cut.lost_usd.values())) == ([], 0)
    assert "saved more than its cache misses cost" in str(cut)
