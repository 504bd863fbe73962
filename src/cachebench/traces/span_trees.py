"""Telemetry is a tree of spans. Only those of model calls are billed: an agent's span repeats their usage."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

from cachebench.errors import InputError
from cachebench.traces.model import TraceCall
from cachebench.traces.requests import LoggedRequest
from cachebench.traces.usage import fill_in, include_cache
from cachebench_agent.conversation import ToolSpec

type Kind = Literal["model", "agent", "tool", "other"]


@dataclass(slots=True)
class Span:
    """`run` is the id of its trace. A model call takes from the spans above it whatever it does not say itself."""

    run: str | None
    id: str | None
    parent: str | None
    kind: Kind = "other"
    request: LoggedRequest | None = None
    conversation: str | None = None
    agent: str | None = None
    instructions: str | None = None
    tools: tuple[ToolSpec, ...] = ()


def requests_in(spans: Iterable[Span], file: str) -> Iterator[LoggedRequest]:
    by_id = {(span.run, span.id or number): span for number, span in enumerate(spans)}
    calls = [(span, span.request) for span in by_id.values() if span.request]
    if not calls:
        raise InputError(
            f"{file} holds telemetry, but none of its {len(by_id)} spans is a call to a model. An agent's span has "
            "only totals: instrument the chat client too, and export its spans."
        )
    wrappers, responses = set(), {request.response_id for _, request in calls}

    def is_response(conversation: str | None) -> bool:
        """With the Responses API, Agent Framework gives the previous response's id as the conversation's."""
        return conversation is not None and (conversation in responses or conversation.startswith("resp_"))

    for span, request in calls:
        above = _ancestors(span, by_id)
        # A framework and the SDK under it may both trace one call.
        nearest = next((one for one in above if one.kind != "other"), None)
        if nearest and nearest.request:
            wrappers.add(id(nearest))
            _complete(request, nearest.request)
        _inherit(request, [span, *above])
        request.follows = span.conversation if is_response(span.conversation) else request.follows
        request.conversation = None if is_response(request.conversation) else request.conversation
    requests = [request for span, request in calls if id(span) not in wrappers]
    conversations: dict[str | None, list[TraceCall]] = {}
    for request in requests:
        conversations.setdefault(request.conversation or request.run, []).append(request.call)
    include_cache(conversations.values())
    yield from requests


def _ancestors(span: Span, by_id: dict[tuple[str | None, str | int], Span]) -> list[Span]:
    found: dict[str, Span] = {}
    while span.parent and span.parent not in found and (parent := by_id.get((span.run, span.parent))):
        found[span.parent] = parent
        span = parent
    return list(found.values())


def _complete(request: LoggedRequest, outer: LoggedRequest) -> None:
    fill_in(request.call, outer.call)
    if not request.messages:
        request.messages, request.reply, request.instructions = outer.messages, outer.reply, outer.instructions
    request.tools, request.response_id = request.tools or outer.tools, request.response_id or outer.response_id


def _inherit(request: LoggedRequest, path: list[Span]) -> None:
    """`path` is a call's span and then its ancestors. What lies beyond a tool belongs to the agent that called it."""
    span = path[0]
    request.run = span.run
    for one in path:
        if one.kind == "tool":
            # Each use of a sub-agent is a conversation of its own, though it may carry its caller's id.
            request.subagent, request.conversation = True, None
            request.run, request.agent = f"{span.run}/{one.id}", f"{request.agent}/{one.id}"
            break
        request.conversation, request.agent = request.conversation or one.conversation, request.agent or one.agent
        request.instructions, request.tools = request.instructions or one.instructions, request.tools or one.tools
    if span.id:
        request.call.key = hash((span.run, span.id, request.call.time))
