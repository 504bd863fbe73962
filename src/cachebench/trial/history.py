"""The agent's history: numbered messages, and for replay a copy of each as it first was."""

import copy
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from agent_framework import AgentSession, ChatContext, ChatMiddleware, InMemoryHistoryProvider, Message

from cachebench.strategies.library import RECALL_PROMPT_KEY

HISTORY = InMemoryHistoryProvider.DEFAULT_SOURCE_ID
ORIGINALS = "originals"


class NumberedHistory(InMemoryHistoryProvider):
    """Gives each message an id for life. The framework's fallback ids are positions, which compaction shifts."""

    def __init__(self, *, keeps_originals: bool) -> None:
        super().__init__()
        self._keeps_originals = keeps_originals
        self._uncompacted: dict[str | None, Message] = {}

    async def before_run(self, *, agent: Any, session: Any, context: Any, state: dict[str, Any]) -> None:
        _number(context.input_messages, state)
        if self._keeps_originals:
            archived = {message.message_id for message in state.get(ORIGINALS, ())}
            new = (message for message in context.input_messages if message.message_id not in archived)
            self._uncompacted = {message.message_id: copy.deepcopy(message) for message in new}
        await super().before_run(agent=agent, session=session, context=context, state=state)

    async def save_messages(
        self, session_id: str | None, messages: Sequence[Message], *, state: dict[str, Any] | None = None, **kwargs: Any
    ) -> None:
        if state is not None:
            _number(messages, state)
            if self._keeps_originals:
                self._archive(messages, state.setdefault(ORIGINALS, []))
        await super().save_messages(session_id, messages, state=state, **kwargs)

    def _archive(self, messages: Sequence[Message], originals: list[Message]) -> None:
        archived = {message.message_id for message in originals}
        for message in messages:
            if message.message_id not in archived and not message.additional_properties.get(RECALL_PROMPT_KEY):
                originals.append(self._uncompacted.get(message.message_id) or copy.deepcopy(message))


class NumberInputs(ChatMiddleware):
    """Numbers a call's new messages before the recall middleware can give them positions for ids."""

    async def process(self, context: ChatContext, call_next: Callable[[], Awaitable[None]]) -> None:
        if context.session is not None:
            _number(context.messages, context.session.state.setdefault(HISTORY, {}))
        await call_next()


def stored_messages(session: AgentSession) -> list[Message]:
    return list(session.state.get(HISTORY, {}).get("messages", []))


def take_for_replay(session: AgentSession) -> list[Message]:
    """Clear the stored history, and return every original message to be sent again."""
    state = session.state.setdefault(HISTORY, {})
    state["messages"] = []
    return copy.deepcopy(list(state.get(ORIGINALS, [])))


def _number(messages: Sequence[Message], state: dict[str, Any]) -> None:
    for message in messages:
        if not message.message_id:
            state["numbered"] = state.get("numbered", 0) + 1
            message.message_id = f"m{state['numbered']}"
