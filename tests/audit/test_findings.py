"""Findings on small logs whose figures can be worked out by hand."""

import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

import cachebench
from cachebench_agent.conversation import Message, Request, ToolSpec, Usage
from cachebench_agent.recording.log import LoggedCall, LogWriter
from tests.audit.logs import CLAUDE, GPT, call, claude_code, own_agent, table

RULES = [f"Rule {n}: check the order before you promise a refund of any kind to anyone." for n in range(100)]
# What Claude charges to write a token, over reading it.
PREMIUM = (2.5 - 0.2) / 1e6


def with_instructions(texts, *, gap=10, name="calls.jsonl", **columns):
    """A conversation in which every call misses, with these instructions in turn."""
    rows = [
        call(gap * n, 10_000 + 100 * n, 0, line={"instructions": text, "tools": []}, **columns)
        for n, text in enumerate(texts)
    ]
    return own_agent(*rows, name=name)


def rules_with(**lines):
    """Put each text into the rules, after the line whose number ends its keyword."""
    return "\n".join(filter(None, (text for n, rule in enumerate(RULES, 1) for text in (rule, lines.get(f"after{n}")))))


@pytest.mark.parametrize(
    ("line", "holds"),
    [
        ("It is 2026-09-01T10:0{}:00.", "a time"),
        ("Today is 2026-09-0{}.", "a date"),
        ("This is request 7f3a-91c{}-e0.", "an id"),
        ("You have {} steps left.", "a number"),
        ("Mood: {}", "a number"),
    ],
)
def test_a_changing_value_is_named_with_its_line_and_quoted(line, holds):
    audit = cachebench.audit(with_instructions(rules_with(after61=line.format(n)) for n in (1, 2, 3)))
    [finding] = audit.to_dict()["findings"]
    assert finding["what"] == f"Line 62 of the instructions holds {holds} that changes on every turn."
    assert [finding[key] for key in ("kind", "where", "calls")] == ["instructions", "line 62", 2]
    assert (finding["before"], finding["after"]) == (line.format(1), line.format(2))
    assert finding["lost_usd"] == pytest.approx(20_100 * PREMIUM, rel=0.01)
    assert finding["lost_usd"] == pytest.approx(sum(audit.lost_usd.values()))


def test_two_changing_passages_are_two_findings_even_if_the_first_moves_the_second():
    notes = ("Likes tea.", "Has a dog.\nLives in Ghent.", "Works nights.")
    texts = (rules_with(after3=note, after90=f"It is 10:0{n}.") for n, note in enumerate(notes))
    findings = cachebench.audit(with_instructions(texts)).findings
    assert {one.where: one.hidden_by for one in findings} == {"line 4": ["line 92"], "line 92": ["line 4"]}
    assert sum(one.lost_usd for one in findings) == pytest.approx(20_100 * PREMIUM, rel=0.01)


def test_lines_in_a_changing_order_are_told_to_be_sorted():
    texts = ("\n".join(RULES[:50] + order + RULES[52:]) for order in (RULES[50:52], RULES[51:49:-1]))
    [finding] = cachebench.audit(with_instructions(texts)).findings
    assert (finding.where, finding.fix.split()[0]) == ("line 51", "Sort")


def test_a_quote_from_a_prompt_stays_text_in_markdown():
    texts = (rules_with(after1=f"![{n}](http://127.0.0.1/x) <b>") for n in range(2))
    page = MarkdownIt().render(cachebench.audit(with_instructions(texts)).to_markdown())
    assert "<p>1. Line 2" in page
    assert "<code>was: ![0](http://127.0.0.1/x) &lt;b&gt;\nnow: ![1]" in page


def test_one_place_is_one_finding_over_all_conversations():
    texts = [rules_with(after1=f"It is 10:0{n}.") for n in range(3)]
    logs = [with_instructions(texts, name=f"{id}.jsonl", id=id) for id in "abc"]
    [finding] = cachebench.audit(*logs).findings
    assert (finding.calls, finding.conversations) == (6, 3)


def test_a_mistake_that_pauses_hide_is_named_at_no_cost():
    log = with_instructions((rules_with(after1=f"It is 10:0{n}.") for n in range(4)), gap=600)
    pauses, clock = cachebench.audit(log).findings
    assert (pauses.kind, clock.kind, clock.lost_usd) == ("expiry", "instructions", 0)
    assert "would defeat a longer cache" in str(clock)


def test_a_tool_that_comes_and_goes_is_found():
    tools = [{"name": name, "description": "Do it.", "parameters": {}} for name in ("find", "refund")]
    rows = [call(n, 9000 + n, 0, line={"instructions": "Help.", "tools": tools[: n + 1]}) for n in range(2)]
    [finding] = cachebench.audit(own_agent(*rows)).findings
    assert (finding.kind, finding.where, finding.before, finding.after) == (
        "tools",
        "the list of tools",
        "find",
        "find, refund",
    )


def chat_requests(prompts, usage):
    """A log of whole requests and their responses, as a gateway writes it."""
    lines = [
        {
            "timestamp": 1_788_000_000 + 10 * n,
            "request": {"model": GPT, "messages": messages},
            "response": {
                "model": GPT,
                "choices": [{"message": {"role": "assistant", "content": f"Answer {n}, at some length."}}],
                "usage": usage(n),
            },
        }
        for n, messages in enumerate(prompts)
    ]
    Path("requests.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
    return "requests.jsonl"


def prompts_with(system=lambda n: "\n".join(RULES), question=lambda n, newest: f"Question {n}?"):
    for turn in range(4):
        messages = [{"role": "system", "content": system(turn)}]
        for n in range(turn + 1):
            messages.append({"role": "user", "content": question(n, n == turn)})
            messages += [{"role": "assistant", "content": f"Answer {n}, at some length."}] * (n < turn)
        yield messages


@pytest.mark.parametrize(
    "details", [{"prompt_tokens_details": {"cached_tokens": 0}}, {}], ids=["recorded", "predicted"]
)
def test_a_log_of_requests_gets_findings_with_or_without_cache_counts(details):
    prompts = prompts_with(system=lambda n: f"It is 10:0{n}.\n" + "\n".join(RULES))
    audit = cachebench.audit(
        chat_requests(prompts, lambda n: {"prompt_tokens": 2048 + 20 * n, "completion_tokens": 9} | details)
    )
    [finding] = audit.findings
    assert (audit.basis, finding.where) == ("recorded" if details else "predicted", "line 1")
    assert (finding.before, finding.after) == ("It is 10:00.", "It is 10:01.")
    assert finding.lost_usd == pytest.approx(3 * 2048 * 2.25 / 1e6, rel=0.02)


def test_a_key_that_changes_in_the_instructions_is_not_quoted():
    def system(n):
        body = "\n".join(
            f"MIIEvQIBADANBgkqhkiG9w0BAQEFAASC{n}{line}KcwggSjAgEAAoIBAQC7VJTUt9Us8cKj" for line in range(4)
        )
        return f"-----BEGIN PRIVATE KEY-----\n{body}\n-----END PRIVATE KEY-----\n" + "\n".join(RULES)

    usage = {"prompt_tokens": 2048, "completion_tokens": 9, "prompt_tokens_details": {"cached_tokens": 0}}
    audit = cachebench.audit(chat_requests(prompts_with(system), lambda n: usage))
    assert [one.where for one in audit.findings] == ["line 2"]
    assert "MIIE" not in json.dumps(audit.to_dict()) + str(audit) + audit.to_html()


def test_calls_that_each_send_the_same_instructions_uncached_are_told_to_mark_them():
    line = {"instructions": "\n".join(RULES), "tools": [{"name": "find"}], "messages": [{"role": "user", "text": "Hi"}]}
    rows = [call(10 * n, 2000, 0, written_tokens=0, id=f"c{n}", line=line) for n in range(5)]
    [finding] = cachebench.audit(own_agent(*rows)).findings
    assert (finding.kind, finding.where) == ("cache_off", "the instructions")
    assert finding.lost_usd == pytest.approx(2000 * (4 * 1.8 - 0.5) / 1e6, rel=0.01)


@pytest.mark.parametrize(("later_calls", "lost"), [(0, 0.182), (50, 0.082), (100, 0)])
def test_a_cut_loses_only_what_the_shorter_prompts_did_not_make_up_for(later_calls, lost):
    later = (call(20 + n, 90_000, 90_000) for n in range(later_calls))
    audit = cachebench.audit(table(call(0, 100_000, 0), call(10, 90_000, 10_000, compacted=1), *later))
    assert audit.lost_usd["compaction"] == pytest.approx(lost)
    assert [(one.kind, one.lost_usd) for one in audit.findings] == [("compaction", pytest.approx(lost))] * bool(lost)


def test_a_log_that_hides_its_prompts_says_so_and_gives_the_command_that_records_them():
    audit = cachebench.audit(claude_code(call(0, 50_000, 0), call(10, 51_000, 0)))
    [finding] = audit.findings
    assert (finding.kind, finding.mistake, "hides the prompts" in finding.what) == ("unexplained", False, True)
    [step] = [step for step in audit.next_steps if "ANTHROPIC_BASE_URL=http://127.0.0.1:8787" in step.purpose]
    assert step.command == "cachebench proxy --upstream https://api.anthropic.com --port 8787 --record calls.jsonl"


CHANGES = ("none", "clock", "shuffle", "retrieve", "edit", "drop", "summarise", "rewind", "pause", "switch", "fail")


@settings(max_examples=40)
@given(
    st.lists(st.tuples(st.sets(st.sampled_from(CHANGES), max_size=3), st.floats(0, 1)), max_size=8),
    st.sampled_from([CLAUDE, GPT]),
)
def test_whatever_a_host_does_to_its_prompts_the_figures_stay_within_the_bill(turns, model):
    Path("calls.jsonl").unlink(missing_ok=True)
    log, history, time = LogWriter("calls.jsonl"), [], 1.788e9
    for n, (changes, read) in enumerate([(set(), 0), *turns]):
        time += 900 if "pause" in changes else 5
        history = history[2:] if "drop" in changes else history[:-2] if "rewind" in changes else history
        history = [Message("user", f"Summary {n}"), *history[-1:]] if "summarise" in changes else history
        history[:1] = (
            [first._replace(text=first.text[:-9]) for first in history[:1]] if "edit" in changes else history[:1]
        )
        history.append(Message("user", f"Question {n}. " * 200))
        front = [Message("system", "\n".join(RULES) + str(n) * ("clock" in changes))]
        messages = (*front, *[Message("user", f"Article {n}")] * ("retrieve" in changes), *history)
        tools = tuple(ToolSpec(name, "", {}) for name in ("ba" if "shuffle" in changes else "ab"))
        tokens = sum(len(message.text) for message in messages) // 4
        reply = [] if "fail" in changes else [Message("assistant", f"Answer {n}, at some length. " * 9)]
        request = Request(tools, messages, "claude-opus-4-6" if "switch" in changes else model)
        usage = Usage(tokens, int(tokens * read), output=50)
        log.write(LoggedCall(request=request, reply=reply, usage=usage, started=time, seconds=1, conversation="a"))
        history += reply
    audit = cachebench.audit("calls.jsonl")
    assert 0 <= sum(one.lost_usd for one in audit.findings) <= audit.usd - audit.spent_usd["output"]
    assert len({(one.kind, one.where) for one in audit.findings}) == len(audit.findings)
    assert 0 <= audit.prompt_costs.explained_pct <= 100
    assert json.dumps(audit.to_dict(), allow_nan=False)
    assert "{" not in "".join(one.what for one in audit.findings)
