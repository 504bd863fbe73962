"""The strategies that the benchmark plays: Digest, truncation, masking, and two installed packages.

Each function takes a session and its budget, and returns a strategy for one conversation.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from itertools import compress
from operator import is_not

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
    "deep_truncation": truncated,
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

    # It searches the list for a message at each result that it clears. Comparing by identity finds the same one, and
    # is much quicker.
    reply, request, result = (
        type(kind.__name__, (kind,), {"__eq__": lambda one, other: one is other})
        for kind in (AIMessage, HumanMessage, ToolMessage)
    )

    @cache
    def theirs(message: Message):
        if message.role == "tool":
            return result(message.text, tool_call_id=message.answers_call)
        calls = [{"id": call.id, "name": call.name, "args": {"json": call.arguments}} for call in message.calls]
        return reply(message.text, tool_calls=calls) if message.role == "assistant" else request(message.text)

    def ours(new, old: Message) -> Message:
        given = zip(old.calls, getattr(new, "tool_calls", ()), strict=True)
        calls = tuple(call._replace(arguments=now["args"].get("json", "{}")) for call, now in given)
        return old._replace(text=new.content, calls=calls)

    def edit(messages: list[Message]) -> list[Message]:
        edited = list(map(theirs, messages))
        seen, prompt, sizes = list(edited), list(messages), list(map(size, messages))

        def count(now) -> int:
            for at in compress(range(len(now)), map(is_not, now, seen)):
                seen[at], prompt[at] = now[at], ours(now[at], messages[at])
                sizes[at] = size(prompt[at])
            return sum(sizes)

        clearing.apply(edited, count_tokens=count)
        count(edited)
        return prompt

    return _after_opening(edit)


def _grid(names: str, *settings: tuple) -> list[dict]:
    return [dict(zip(names.split(), values, strict=True)) for values in settings]


# Each strategy on its own timing, with the settings that it is drawn across. Shares are of the room for messages.
SETTINGS: dict[str, tuple[Callable[..., Strategy], list[dict]]] = {
    "digest": (digest, [{"keep_tokens": tokens} for tokens in (6_000, 12_000, 24_000, 48_000)]),
    **{
        name: (partial(when_full, shorten=shorten), [{"keep_share": share} for share in (0.3, 0.5, 0.7, 0.85)])
        for name, shorten in AT_SAME_SIZE.items()
    },
    "observation masking": (observation_masking, _grid("keep batch", (10, 1), (2, 5), (5, 10), (10, 20))),
    "cliffcompaction": (cliff, _grid("share keep_recent", (0.6, 3), (0.9, 3), (0.9, 10), (1.0, 20))),
    "LangChain context editing": (context_editing, _grid("share keep least", (0.9, 3, 0), (0.9, 3, 0.5), (0.9, 3, 1))),
}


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
