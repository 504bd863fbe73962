"""Run one request through maf-compaction's own persistence, with its state inside the stored session."""

from collections.abc import Awaitable, Callable, Mapping
from contextlib import ExitStack
from typing import Any

from agent_framework import AgentResponse, AgentSession

from cachebench.strategies.maf.bundle import RecallBundle
from cachebench.strategies.maf.library import maf
from cachebench_agent.strategy import StrategyBundle

type Consumer = Callable[[Any], Awaitable[AgentResponse[Any]]]


class PersistedRequest:
    """`hooks` are the store's `load`, `save`, `lease`, `after_save` and `migrate`."""

    def __init__(self, bundle: StrategyBundle, session: AgentSession, hooks: Mapping[str, Any]) -> None:
        assert isinstance(bundle, RecallBundle)
        strategy: Any = bundle.strategy
        stack = maf.CompactionStack(strategy, bundle.recall.gate, bundle.recall)
        self._registry = maf.SessionCompactionRegistry(lambda: stack)
        self._persistence = maf.SessionPersistence(self._registry, **hooks)
        self._source = session.session_id
        session.state.setdefault(self._registry.state_key, stack.to_dict())
        # Unbinds the middleware from its last session id. Loading puts back all else that this forgets.
        bundle.recall.forget_pending()

    async def run(self, start: Callable[[AgentSession], Any], save_as: str | None) -> AgentResponse[Any]:
        async def call(session: AgentSession) -> AgentResponse[Any]:
            with self._registry.activate(session):
                response: AgentResponse[Any] = await start(session)
                return response

        return await self._persistence.run(self._source, call, save_as=save_as)

    async def stream(
        self, start: Callable[[AgentSession], Any], save_as: str | None, consume: Consumer
    ) -> AgentResponse[Any]:
        active = ExitStack()

        def begin(session: AgentSession) -> Any:
            # Not with_consumption_context_manager: the framework applies that to buffered streams only,
            # so the compaction state would never be saved.
            active.enter_context(self._registry.activate(session))
            return start(session)

        async with self._persistence.stream(self._source, begin, save_as=save_as) as response:
            with active:
                return await consume(response)
