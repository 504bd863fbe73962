"""Assemble the framework's agent around a strategy."""

from collections.abc import Sequence
from typing import Any

from agent_framework import (
    Agent,
    ChatMiddleware,
    CompactionProvider,
    ContextProvider,
    InMemoryHistoryProvider,
    Message,
    SupportsChatGetResponse,
    TokenizerProtocol,
    create_harness_agent,
)

from cachebench.settings.experiment import CellSettings
from cachebench.strategies.rig import Rig

HISTORY = InMemoryHistoryProvider.DEFAULT_SOURCE_ID


class NumberedHistory(InMemoryHistoryProvider):
    """Gives each message an id for life. The framework's fallback ids are positions, which compaction shifts."""

    async def before_run(self, *, agent: Any, session: Any, context: Any, state: dict[str, Any]) -> None:
        number(context.input_messages, state)
        await super().before_run(agent=agent, session=session, context=context, state=state)

    async def save_messages(
        self,
        session_id: str | None,
        messages: Sequence[Message],
        *,
        state: dict[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        if state is not None:
            number(messages, state)
        await super().save_messages(session_id, messages, state=state, **kwargs)


def number(messages: Sequence[Message], history_state: dict[str, Any]) -> None:
    for message in messages:
        if not message.message_id:
            history_state["numbered"] = history_state.get("numbered", 0) + 1
            message.message_id = f"m{history_state['numbered']}"


def build_agent(
    client: SupportsChatGetResponse[Any],
    rig: Rig,
    *,
    settings: CellSettings,
    tokenizer: TokenizerProtocol,
    instructions: str,
    tools: Sequence[Any],
    director: ChatMiddleware,
) -> Agent[Any]:
    """One strategy object serves both before each model call and after each turn."""
    history, strategy = NumberedHistory(), rig.strategy
    middleware = [director, *([rig.recall.middleware] if rig.recall else [])]
    tools = [*tools, *([rig.recall.tool] if rig.recall else [])]
    if settings.agent == "harness":
        return create_harness_agent(
            client,
            agent_instructions=instructions,
            tools=tools,
            middleware=middleware,
            max_context_window_tokens=settings.context_window,
            max_output_tokens=settings.max_output_tokens,
            history_provider=history,
            before_compaction_strategy=strategy,
            after_compaction_strategy=strategy,
            disable_compaction=strategy is None,
            tokenizer=tokenizer,
            disable_todo=True,
            disable_mode=True,
            disable_file_memory=True,
            disable_web_search=True,
        )
    providers: list[ContextProvider] = [history]
    if strategy is not None:
        providers.append(CompactionProvider(after_strategy=strategy, tokenizer=tokenizer, history_source_id=HISTORY))
    return Agent(
        client,
        instructions,
        tools=tools,
        middleware=middleware,
        context_providers=providers,
        compaction_strategy=strategy,
        tokenizer=tokenizer,
        require_per_service_call_history_persistence=True,
    )
