"""The application around the agent: it keeps the session, and can go back to a snapshot of it."""

import pickle
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from agent_framework import (
    Agent,
    AgentResponse,
    AgentSession,
    Content,
    HistoryProvider,
    InMemoryHistoryProvider,
    included_messages,
)
from agent_framework import Message as FrameworkMessage

from cachebench.prompts.prompt import flatten
from cachebench.records.schema import Persistence
from cachebench.settings.experiment import CellSettings
from cachebench.strategies.tally import CounterTotals
from cachebench.trial.messages import messages_of
from cachebench.workloads.model import Turn
from cachebench_agent.conversation import Message
from cachebench_agent.strategy import StrategyBundle

HISTORY = InMemoryHistoryProvider.DEFAULT_SOURCE_ID


@dataclass(frozen=True)
class SessionSnapshot:
    """The session is pickled, because loading it for each probe is several times faster than a deep copy."""

    pickled_session: bytes
    bundle: dict[str, Any]
    messages: list[Message]


def stored_messages(session: AgentSession) -> list[FrameworkMessage]:
    return list(session.state.get(HISTORY, {}).get("messages", []))


def _next_prompts_opening(session: AgentSession, transient_key: str | None) -> list[Message]:
    """Return the stored history that a next prompt would begin with, if nothing compacted it further."""
    kept = included_messages(stored_messages(session))
    messages = flatten([message for message in kept if transient_key not in message.additional_properties])
    return [message for message in messages if message.role != "system"]


class SessionRunner:
    """Keeps the session in memory, and sends only text.

    maf-cachebench's session modes and media are in a subclass, in reference/sessions.py. Only that logs `requests`.
    """

    def __init__(
        self,
        settings: CellSettings,
        build_bundle: Callable[[], StrategyBundle],
        assemble: Callable[["SessionRunner"], Agent[Any]],
    ) -> None:
        self.bundle = build_bundle()
        self.session = AgentSession()
        self.tally = CounterTotals()
        self.requests: list[Persistence] = []
        self._settings = settings
        self._agent = assemble(self)

    def history_provider(self) -> HistoryProvider | None:
        """Return the history provider for a new agent. None leaves the agent's usual one."""
        return None

    def messages_of(self, turn: Turn) -> list[FrameworkMessage]:
        return messages_of(turn)

    def lookup_result(self, text: str) -> str | list[Content]:
        return text

    async def read_stream(self, stream: Any) -> Any:
        return await stream.get_final_response()

    async def say(self, messages: list[FrameworkMessage], options: dict[str, Any]) -> AgentResponse[Any]:
        with self.tally.counting(self.bundle):
            pending = self._run(self.session, messages, options)
            response: AgentResponse[Any] = await (self.read_stream(pending) if self._settings.stream else pending)
            return response

    def recall_record(self) -> str | None:
        """Return the text of the records that the agent wrote and the history still holds."""
        return self.bundle.record_in(stored_messages(self.session))

    def snapshot(self) -> SessionSnapshot:
        opening = _next_prompts_opening(self.session, self.bundle.transient_key)
        return SessionSnapshot(pickle.dumps(self.session), self.bundle.state(), opening)

    def restore(self, snapshot: SessionSnapshot) -> None:
        self.session = pickle.loads(snapshot.pickled_session)
        self.bundle.restore(snapshot.bundle)

    def _run(self, session: AgentSession, messages: list[FrameworkMessage], options: dict[str, Any]) -> Any:
        run: Any = self._agent.run
        return run(messages, session=session, options=options, stream=self._settings.stream)
