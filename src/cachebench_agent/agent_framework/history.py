"""Keep each stored message the same from call to call, so that the cached prefix holds."""

from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping, Sequence
from typing import Any
from weakref import WeakKeyDictionary

from agent_framework import ChatContext, ChatMiddleware, HistoryProvider, InMemoryHistoryProvider, Message

_STREAM_INDEXES = ("tool_call_index", "tool_call_choice_index")


class TurnContext:
    """Keeps what context providers add to a turn where the agent sent it before it had a strategy.

    When history is stored after every call, the framework leaves those messages out of the turn's later calls. Up to
    1.23 it also puts them before all of the history. Both break the cache. `later` names the providers that come
    after the history provider.
    """

    def __init__(self, later: Collection[str]) -> None:
        self._later = later
        # For each session: the context of its turn's first call, and how long its history was then. The context is not
        # copied, because newer frameworks run the later providers after `restore`, and they add to it.
        self._turns: WeakKeyDictionary[Any, tuple[dict[str, list[Message]], int]] = WeakKeyDictionary()

    def restore(self, session: Any, context: Any, history: HistoryProvider) -> None:
        sources, this_turn = context.context_messages, f"{history.source_id}:this turn"
        loaded = sources.get(history.source_id, [])
        only_history = sources.keys() <= {history.source_id}
        goes_on = only_history and any(message.role == "tool" for message in context.input_messages)
        if not goes_on:
            self._turns[session] = sources, len(loaded)
        elif history.store_context_messages:
            return
        first, turn_start = self._turns.get(session, ({}, 0))
        added = {source: messages for source, messages in first.items() if source not in (history.source_id, this_turn)}
        before = {source: messages for source, messages in added.items() if source not in self._later}
        after = {source: messages for source, messages in added.items() if source in self._later}
        sources.clear()
        sources.update(before | {history.source_id: loaded[:turn_start]} | after | {this_turn: loaded[turn_start:]})


class StableHistory(HistoryProvider):
    """Stands in front of the agent's own history provider, `inner`, which still loads and stores the messages."""

    def __init__(self, inner: HistoryProvider, turn_context: TurnContext | None = None) -> None:
        super().__init__(inner.source_id)
        self.inner, self._turn_context = inner, turn_context
        self.is_in_session = isinstance(inner, InMemoryHistoryProvider)

    def number(self, messages: Iterable[Message], state: dict[str, Any]) -> None:
        """Give each message an id for life. The framework's own ids are positions, which compaction shifts.

        The count is kept in the session. A history that is stored elsewhere can outlive it, and would then be
        given the same ids twice, so such a history is not numbered.
        """
        for message in messages if self.is_in_session else ():
            if not message.message_id:
                state["numbered"] = state.get("numbered", 0) + 1
                message.message_id = f"m{state['numbered']}"

    async def get_messages(self, session_id: str | None, **others: Any) -> list[Message]:
        return await self.inner.get_messages(session_id, **others)

    async def save_messages(self, session_id: str | None, messages: Sequence[Message], **others: Any) -> None:
        await self.inner.save_messages(session_id, messages, **others)

    async def before_run(self, *, agent: Any, session: Any, context: Any, state: dict[str, Any]) -> None:
        self.number(context.input_messages, state)
        context.metadata["inputs"] = list(context.input_messages)
        context.metadata["context_messages"] = context.context_messages
        await self.inner.before_run(agent=agent, session=session, context=context, state=state)
        if self._turn_context:
            self._turn_context.restore(session, context, self.inner)

    async def after_run(self, *, agent: Any, session: Any, context: Any, state: dict[str, Any]) -> None:
        # Newer frameworks take a summary for new input, and would store it between a tool call and its result.
        sent = {message.message_id: message for message in context.input_messages if message.message_id}
        inputs = context.metadata.pop("inputs", context.input_messages)
        context.input_messages = [sent.get(message.message_id, message) for message in inputs]
        # They also take stored context for new context, and would store it again in the same place.
        context.context_messages = context.metadata.pop("context_messages", context.context_messages)
        replies = context.response.messages if context.response else []
        for reply in replies:
            # The framework names a reply only when its turn ends, and Chat Completions sends the name. The reply
            # would then change after it had been sent.
            reply.author_name = agent.name or ""
            reply.message_id = None if self.is_in_session else reply.message_id
            for content in reply.contents:
                if "tool_call_index" in content.additional_properties:
                    content.additional_properties = without_stream_indexes(content.additional_properties)
        self.number(replies, state)
        await self.inner.after_run(agent=agent, session=session, context=context, state=state)


class NumberInputs(ChatMiddleware):
    """Numbers new messages before the strategy's own middleware sees them, which is before history is loaded."""

    def __init__(self, history: StableHistory) -> None:
        self._history = history

    async def process(self, context: ChatContext, call_next: Callable[[], Awaitable[None]]) -> None:
        if context.session is not None:
            self._history.number(context.messages, context.session.state.setdefault(self._history.source_id, {}))
        await call_next()


def without_stream_indexes(properties: Mapping[str, Any]) -> dict[str, Any]:
    """These only joined the pieces of a stream, but strategies would count them as text."""
    kept = {key: value for key, value in properties.items() if key not in _STREAM_INDEXES}
    nested = without_stream_indexes(kept.pop("openai")) if "openai" in kept else None
    return kept | {"openai": nested} if nested else kept
