"""The strategies that the benchmark plays: Digest, truncation, masking, and two installed packages.

Each function takes a session and its budget, and returns a strategy for one conversation.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import cache

from benchmarks.playing import Call, Strategy
from benchmarks.sessions import Session
from cachebench_agent.conversation import Message, Request, ToolCall
from cachebench_agent.digest.compactor import Compactor
from cachebench_agent.digest.policy import Policy
from cachebench_agent.digest.state import MemoryStore
from cachebench_agent.truncation import groups_to_drop

_MASK = "[Old output omitted.]"

type Shortening = Callable[[Session, list[Message], int], list[Message]]


def digest(session: Session, budget: int, keep_tokens: int = 24_000) -> Strategy:
    """Digest is told the prices and the cache's lifetime, as the row `digest` is."""
    tier, lifetime = session.rates.base, 3600 if session.one_hour_cache else session.profile.cache.lifetime
    write = tier.write_rate(one_hour=session.one_hour_cache)
    known = {"read_price": min(tier.cached, write), "write_price": write, "price_line": session.rates.long_above}
    known |= {"cache_lifetime": lifetime} if lifetime else {}
    compactor, store, last = Compactor(Policy(budget, keep_tokens=keep_tokens, **known)), MemoryStore(), None

    def strategy(call: Call) -> Sequence[Message]:
        nonlocal last
        if last and call.usage:
            last.observe(call.usage)
        last = compactor.compact(Request(session.workload.tools, tuple(call.history)), store, now=call.now)
        return last.messages

    return strategy


def truncated(session: Session, history: list[Message], tokens: int) -> list[Message]:
    groups: list[list[Message]] = []
    for message in history:
        if message.role != "tool":
            groups.append([])
        groups[-1].append(message)
    sizes = [sum(map(session.size, group)) for group in groups]
    dropped = groups_to_drop([group[0].role for group in groups], sizes, tokens)
    return [message for at, group in enumerate(groups) if at not in dropped for message in group]


def oldest_first(session: Session, history: list[Message], tokens: int) -> list[Message]:
    """Keep the longest ending that fits, with the instructions and the current request."""
    request = max(at for at, message in enumerate(history) if message.role == "user")
    fixed = {request, *(at for at, message in enumerate(history) if message.role == "system")}
    newest_step = max((at for at, message in enumerate(history) if message.role == "assistant"), default=0)
    start, excess = 0, sum(map(session.size, history)) - tokens
    while start < newest_step and (excess > 0 or history[start].role == "tool"):
        excess -= 0 if start in fixed else session.size(history[start])
        start += 1
    return [message for at, message in enumerate(history) if at >= start or at in fixed]


def masked(session: Session, history: list[Message], tokens: int) -> list[Message]:
    """Mask the oldest results that have been read, until the rest fits. If masking them all is too little, truncate."""
    prompt, excess = list(history), sum(map(session.size, history)) - tokens
    for position in _read_results(history):
        saved = session.size(history[position]) - session.size(shorter := history[position]._replace(text=_MASK))
        if excess > 0 and saved > 0:
            prompt[position], excess = shorter, excess - saved
    return truncated(session, prompt, tokens)


AT_SAME_SIZE: dict[str, Shortening] = {
    "truncation": oldest_first,
    "truncation, user's messages last": truncated,
    "masking": masked,
}


def at_same_size(session: Session, shorten: Shortening, cuts: Mapping[int, Sequence[Message]]) -> Strategy:
    """Cut at the calls in `cuts`, to no more tokens than their prompts have, and otherwise only append."""
    prompt: list[Message] = []
    covered = 0

    def strategy(call: Call) -> list[Message]:
        nonlocal prompt, covered
        if (other := cuts.get(len(call.history))) is None:
            prompt = prompt + call.history[covered:]
        else:
            prompt = shorten(session, call.history, sum(map(session.size, other)))
        covered = len(call.history)
        return prompt

    return strategy


def when_full(session: Session, budget: int, shorten: Shortening, keep_share: float) -> Strategy:
    """Append until the budget is full, and then shorten the messages to `keep_share` of their room."""
    room = budget - session.prefix_tokens
    prompt: list[Message] = []
    covered = 0

    def edit(messages: list[Message]) -> list[Message]:
        nonlocal prompt, covered
        prompt, covered = prompt + messages[covered:], len(messages)
        if sum(map(session.size, prompt)) > room:
            prompt = shorten(session, prompt, int(keep_share * room))
        return prompt

    return _after_opening(edit)


def observation_masking(session: Session, budget: int, keep: int, batch: int) -> Strategy:
    """Replace all but the last `keep` tool results, `batch` at a time (arXiv 2508.21433 has 10 and 1)."""

    def strategy(call: Call) -> list[Message]:
        results = sum(message.role == "tool" for message in call.history)
        old = set(_read_results(call.history)[: max(results - keep, 0) // batch * batch])
        return [each._replace(text=_MASK) if at in old else each for at, each in enumerate(call.history)]

    return strategy


def cliff(session: Session, budget: int, share: float, keep_recent: int) -> Strategy:
    """Drive the engine of cliffcompaction's proxy, with its retries after a prompt that is too long."""
    from cliffcompaction.config import Config
    from cliffcompaction.dialects.openai_chat import DIALECT
    from cliffcompaction.engine import Engine

    # Its threshold is in characters over four, which is near to an unscaled token.
    room, scale = budget - session.prefix_tokens, session.profile.token_scale or 1
    engine = Engine(Config(threshold_tokens=int(share * room / scale), keep_recent=keep_recent))

    def edit(messages: list[Message]) -> list[Message]:
        request = engine.prepare({"messages": [_as_chat(message) for message in messages]}, DIALECT)
        while True:
            sent = [_from_chat(message) for message in request.substituted] if request.modified else messages
            if sum(map(session.size, sent)) <= room or not engine.reactive(request):
                return sent

    return _after_opening(edit)


def context_editing(session: Session, budget: int, share: float, keep: int, least: float) -> Strategy:
    """Apply LangChain's ClearToolUsesEdit, as its ContextEditingMiddleware does before each call."""
    from langchain.agents.middleware import ClearToolUsesEdit
    from langchain_core.messages import AIMessage, HumanMessage, ToolMessage

    room, size = budget - session.prefix_tokens, cache(session.size)
    clearing = ClearToolUsesEdit(int(share * room), clear_at_least=int(least * room), keep=keep, clear_tool_inputs=True)

    @cache
    def theirs(message: Message):
        if message.role == "tool":
            return ToolMessage(message.text, tool_call_id=message.answers_call)
        calls = [{"id": call.id, "name": call.name, "args": {"json": call.arguments}} for call in message.calls]
        return AIMessage(message.text, tool_calls=calls) if message.role == "assistant" else HumanMessage(message.text)

    def ours(new, old: Message) -> Message:
        if new is theirs(old):
            return old
        given = zip(old.calls, getattr(new, "tool_calls", ()), strict=True)
        calls = tuple(call._replace(arguments=now["args"].get("json", "{}")) for call, now in given)
        return old._replace(text=new.content, calls=calls)

    def edit(messages: list[Message]) -> list[Message]:
        edited = list(map(theirs, messages))
        clearing.apply(edited, count_tokens=lambda now: sum(map(size, map(ours, now, messages))))
        return list(map(ours, edited, messages))

    return _after_opening(edit)


def _read_results(history: Sequence[Message]) -> list[int]:
    last_reply = max((at for at, message in enumerate(history) if message.role == "assistant"), default=0)
    return [at for at, message in enumerate(history[:last_reply]) if message.role == "tool"]


def _after_opening(edit: Callable[[list[Message]], list[Message]]) -> Strategy:
    """The instructions are counted in the prefix, so a rival is given only the messages after them."""

    def strategy(call: Call) -> list[Message]:
        opening = call.history[0].role == "system"
        return [*call.history[:opening], *edit(call.history[opening:])]

    return strategy


def _as_chat(message: Message) -> dict:
    calls = [
        {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
        for call in message.calls
    ]
    extras = {"tool_calls": calls, "tool_call_id": message.answers_call}
    return {"role": message.role, "content": message.text} | {key: value for key, value in extras.items() if value}


def _from_chat(message: dict) -> Message:
    calls = tuple(ToolCall(call["id"], **call["function"]) for call in message.get("tool_calls", ()))
    return Message(message["role"], message["content"] or "", calls, message.get("tool_call_id", ""))
