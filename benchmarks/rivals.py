"""Other people's compaction, as rows: observation masking, and two installed packages behind small adapters.

Each one edits a copy of the prompt on every call and leaves the history alone, as it does in its own setting.
"""

import json
from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial

from agent_framework import ChatMiddleware
from agent_framework import Message as FrameworkMessage

from cachebench.prompts.prompt import flatten
from cachebench.settings.strategies import StrategySpec
from cachebench.strategies.bundle import StrategyBundle
from cachebench.trial.messages import as_message
from cachebench_agent.conversation import Message, ToolCall

type Edit = Callable[[list[Message]], list[Message]]


class _OnEachCall(ChatMiddleware):
    def __init__(self, edit: Edit) -> None:
        self._edit = edit

    async def process(self, context, call_next) -> None:
        async def compact(messages: list[FrameworkMessage]) -> bool:
            before = flatten(messages)
            after = self._edit(before)
            if after != before:
                messages[:] = map(as_message, after)
            return after != before

        context.kwargs["compaction_strategy"] = compact
        await call_next()


def _counter(context) -> Callable[[Iterable[Message]], int]:
    count = cache(lambda message: context.tokenizer.count_tokens(message.rendered()))
    return lambda messages: sum(map(count, messages))


def masking(context, keep: int, batch: int) -> Edit:
    """Replace all but the last `keep` tool results, `batch` at a time (arXiv 2508.21433 has 10 and 1)."""

    def edit(messages):
        results = [place for place, message in enumerate(messages) if message.role == "tool"]
        read = [place for place in results if any(later.role == "assistant" for later in messages[place:])]
        masked = set(read[: max(len(results) - keep, 0) // batch * batch])
        return [m._replace(text="[Old output omitted.]") if place in masked else m for place, m in enumerate(messages)]

    return edit


def cliff(context, share: float, keep_recent: int) -> Edit:
    """Drive the engine of cliffcompaction's proxy, with its retries after a prompt that is too long."""
    from cliffcompaction.config import Config
    from cliffcompaction.dialects.openai_chat import DIALECT
    from cliffcompaction.engine import Engine

    # Its threshold is in characters over four, which is near to an unscaled token.
    scale = context.tokenizer.count_tokens(" word" * 1000) / 1000
    engine = Engine(Config(threshold_tokens=int(share * context.max_input_tokens / scale), keep_recent=keep_recent))
    tokens = _counter(context)

    def edit(messages):
        request = engine.prepare({"messages": [_as_chat(message) for message in messages]}, DIALECT)
        while True:
            sent = [_from_chat(message) for message in request.substituted] if request.modified else messages
            if tokens(sent) <= context.max_input_tokens or not engine.reactive(request):
                return sent

    return edit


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


def context_editing(context, share: float, keep: int, clears_inputs: bool, least: float = 0) -> Edit:
    """Apply LangChain's ClearToolUsesEdit, as its ContextEditingMiddleware does before each call."""
    from langchain.agents.middleware import ClearToolUsesEdit
    from langchain_core.messages import AIMessage, HumanMessage, ToolMessage

    room = context.max_input_tokens
    clearing = ClearToolUsesEdit(
        int(share * room), clear_at_least=int(least * room), keep=keep, clear_tool_inputs=clears_inputs
    )
    tokens = _counter(context)

    def theirs(message):
        if message.role == "tool":
            return ToolMessage(message.text, tool_call_id=message.answers_call)
        calls = [{"id": call.id, "name": call.name, "args": {"json": call.arguments}} for call in message.calls]
        return AIMessage(message.text, tool_calls=calls) if message.role == "assistant" else HumanMessage(message.text)

    def ours(new, old):
        if not old.calls and new.content is old.text:
            return old
        given = zip(old.calls, getattr(new, "tool_calls", ()), strict=True)
        calls = tuple(call._replace(arguments=now["args"].get("json", "{}")) for call, now in given)
        return old._replace(text=new.content, calls=calls)

    def edit(messages):
        edited = [theirs(message) for message in messages]
        clearing.apply(edited, count_tokens=lambda now: tokens(map(ours, now, messages)))
        return list(map(ours, edited, messages))

    return edit


def _grid(names: str, *settings: tuple) -> list[dict]:
    return [dict(zip(names.split(), values, strict=False)) for values in settings]


# The settings tried on the tuning half. `share` and `least` are shares of the room for messages.
GRIDS = {
    "observation masking": (masking, _grid("keep batch", (10, 1), (2, 5), (3, 10), (5, 10), (10, 20), (25, 25))),
    "cliffcompaction": (
        cliff,
        _grid("share keep_recent", (0.3, 3), (0.3, 10), (0.4, 10), (0.4, 20), (0.9, 3), (0.9, 10), (1.0, 20)),
    ),
    "LangChain context editing": (
        context_editing,
        _grid(
            "share keep clears_inputs least",
            *((0.3, 3, 0), (0.9, 3, 0), (0.9, 3, 1), (0.9, 10, 0)),
            *((0.2, 5, 1, 0.15), (0.3, 5, 1, 0.25), (0.9, 3, 1, 1.0)),
        ),
    ),
}


def rival(name: str, settings: dict) -> StrategySpec:
    build = partial(_bundle, GRIDS[name][0], settings)
    return StrategySpec(
        name=name.lower().replace(" ", "_"), description=name, build=build, source_hash=json.dumps(settings)
    )


def candidates() -> Iterator[tuple[str, dict]]:
    return ((name, settings) for name, (_, grid) in GRIDS.items() for settings in grid)


def _bundle(adapter, settings, context) -> StrategyBundle:
    return StrategyBundle(None, middleware=[_OnEachCall(adapter(context, **settings))])
