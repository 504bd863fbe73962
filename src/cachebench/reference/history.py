"""For `--history-mode replay`: keep a copy of each message as it first was, to send it again with every turn."""

import copy
from collections.abc import Sequence
from typing import Any

from agent_framework import AgentSession, InMemoryHistoryProvider, Message

from cachebench.trial.session import HISTORY

ORIGINALS = "originals"


class ArchivingHistory(InMemoryHistoryProvider):
    """Messages that have the property `transient_key` serve one call, and are not archived."""

    def __init__(self, transient_key: str | None) -> None:
        super().__init__()
        self._transient_key = transient_key
        self._uncompacted: dict[str | None, Message] = {}

    async def before_run(self, *, agent: Any, session: Any, context: Any, state: dict[str, Any]) -> None:
        archived = {message.message_id for message in state.get(ORIGINALS, ())}
        new = (message for message in context.input_messages if message.message_id not in archived)
        self._uncompacted = {message.message_id: copy.deepcopy(message) for message in new}
        await super().before_run(agent=agent, session=session, context=context, state=state)

    async def save_messages(
        self, session_id: str | None, messages: Sequence[Message], *, state: dict[str, Any] | None = None, **kwargs: Any
    ) -> None:
        if state is not None:
            self._archive(messages, state.setdefault(ORIGINALS, []))
        await super().save_messages(session_id, messages, state=state, **kwargs)

    def _archive(self, messages: Sequence[Message], originals: list[Message]) -> None:
        archived = {message.message_id for message in originals}
        for message in messages:
            if message.message_id not in archived and self._transient_key not in message.additional_properties:
                originals.append(self._uncompacted.get(message.message_id) or copy.deepcopy(message))


def take_for_replay(session: AgentSession) -> list[Message]:
    """Clear the stored history, and return every original message to be sent again."""
    state = session.state.setdefault(HISTORY, {})
    state["messages"] = []
    return copy.deepcopy(list(state.get(ORIGINALS, [])))
