"""From a request's body to the compacted one."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any, Literal, NamedTuple

from cachebench_agent.conversation import Message, Request
from cachebench_agent.digest.compactor import Compaction, Compactor, Warnings
from cachebench_agent.digest.policy import Policy
from cachebench_agent.digest.providers import SIGNED_THINKING
from cachebench_agent.digest.state import MemoryStore, StateStore
from cachebench_agent.transport.prices import cache_settings
from cachebench_agent.wire.api import Api
from cachebench_agent.wire.apis import APIS, api_of_body
from cachebench_agent.wire.content import Json
from cachebench_agent.wire.markers import markers_of, with_markers_kept

_SIGNED = ("thinking", SIGNED_THINKING)


class Compacted(NamedTuple):
    body: Json
    """The very body that was given, if nothing had to change."""
    messages: Sequence[Message]
    compaction: Compaction


class BodyCompactor:
    """Compacts requests for any model. `settings` are Digest's, and those that are None come from the model."""

    def __init__(self, max_input_tokens: int, **settings: Any) -> None:
        self.warnings = Warnings()
        self._given = {name: value for name, value in settings.items() if value is not None}
        self._policy = Policy(max_input_tokens, **self._given)
        self._compactor_for = lru_cache(maxsize=32)(self._new_compactor)

    def compact(
        self, api: Api, body: Json, request: Request, store: StateStore, *, now: float | None, host: str = ""
    ) -> Compacted | None:
        """Return None, with a warning, for a request that does not hold its own history."""
        if api.stored_history(body) or _places_of("item_reference", request.messages):
            self.warnings.once(
                "Digest cannot compact history that the server holds, so such calls pass through. "
                "Send the whole conversation, without previous_response_id, conversation or item references."
            )
            return None
        policy = replace(self._policy, **cache_settings(body, markers_of(api, body), host) | self._given)
        # The provider's own summary must be sent on as it is, and so must whatever the client keeps before it.
        end = _end_of_providers_summary(request.messages)
        instructions = [message for message in request.messages[:end] if message.role in ("system", "developer")]
        compaction = self._compactor_for(policy).compact(
            replace(request, messages=(*instructions, *request.messages[end:])),
            store,
            now=now,
            manual_thinking=isinstance(thinking := body.get("thinking"), dict) and thinking.get("type") == "enabled",
        )
        already_sent = set(map(id, instructions))
        sent = [*request.messages[:end], *(one for one in compaction.messages if id(one) not in already_sent)]
        is_whole = list(map(id, sent)) == list(map(id, request.messages))
        compacted = with_markers_kept(api, body, body if is_whole else api.write(body, request.messages, sent))
        return Compacted(body if is_whole and compacted == body else compacted, sent, compaction)

    def _new_compactor(self, policy: Policy) -> Compactor:
        compactor = Compactor(policy)
        compactor.warnings = self.warnings
        return compactor


def compact(
    body: dict[str, Any],
    max_input_tokens: int,
    *,
    state: dict[str, Any] | None = None,
    api: Literal["chat", "responses", "messages"] | None = None,
    keep_tokens: int | None = None,
) -> dict[str, Any]:
    """Return the body of a Chat Completions, Responses or Messages request, within `max_input_tokens`.

    `body` is plain JSON with the whole history, and is not changed. One that cannot be compacted is returned as it
    is, with a warning. The result depends on the body alone, so between cuts the prompt only grows.

    Args:
        state: A dictionary, empty at first, to keep with the conversation. It saves making earlier cuts again.
        api: Needed only if the body does not show which API it is for.
        keep_tokens: How much of the conversation a cut leaves, as for `Digest`.
    """
    compactor, store = _shared_compactor(max_input_tokens, keep_tokens), MemoryStore()
    codec = APIS[api] if api else None
    with compactor.warnings.instead_of_failing("left a request uncompacted"):
        for key, saved in (state or {}).items():
            store.put(key, saved)
        codec = codec or api_of_body(body)
        if compacted := compactor.compact(codec, body, codec.read(body), store, now=None):
            if state is not None:
                state.clear()
                state.update(compacted.compaction.records)
            return compacted.body
    return body


def without_claudes_thinking(api: Api, body: Json, request: Request) -> Json | None:
    """Return the body without thinking that may be bound to a prompt which was cut, or None if it has none."""
    kept = [
        message._replace(attachments=tuple(one for one in message.attachments if one[:2] != _SIGNED))
        for message in request.messages
    ]
    return None if kept == list(request.messages) else api.write(body, request.messages, kept)


@lru_cache(maxsize=32)
def _shared_compactor(max_input_tokens: int, keep_tokens: int | None) -> BodyCompactor:
    """It holds no conversation's state. Sharing it keeps the token counts, and gives each warning once."""
    return BodyCompactor(max_input_tokens, keep_tokens=keep_tokens)


def _places_of(label: str, messages: Sequence[Message]) -> list[int]:
    return [place for place, message in enumerate(messages) for one in message.attachments if one.label == label]


def _end_of_providers_summary(messages: Sequence[Message]) -> int:
    """Return where the last `compaction` item ends, with the results of any calls in the same message."""
    end = max(_places_of("compaction", messages), default=-1) + 1
    while 0 < end < len(messages) and messages[end].role == "tool":
        end += 1
    return end
