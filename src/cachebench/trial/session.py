"""The application around the agent: it keeps the session, and can go back to a snapshot of it."""

import pickle
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from agent_framework import Agent, AgentResponse, AgentSession, included_messages
from agent_framework import Message as FrameworkMessage

from cachebench.prompts.prompt import flatten
from cachebench.records.schema import Persistence
from cachebench.settings.experiment import CellSettings
from cachebench.strategies.tally import CounterTotals
from cachebench.trial.history import stored_messages
from cachebench_agent.conversation import Message
from cachebench_agent.strategy import StrategyBundle

type Consumer = Callable[[Any], Awaitable[AgentResponse[Any]]]


@dataclass(frozen=True)
class Snapshot:
    """The session is pickled, because loading it for each probe is several times faster than a deep copy."""

    pickled_session: bytes
    bundle: dict[str, Any]
    messages: list[Message]


def _next_prompts_opening(session: AgentSession, transient_key: str | None) -> list[Message]:
    """Return the stored history that a next prompt would begin with, if nothing compacted it further."""
    kept = included_messages(stored_messages(session))
    messages = flatten([message for message in kept if transient_key not in message.additional_properties])
    return [message for message in messages if message.role != "system"]


async def to_the_end(stream: Any) -> Any:
    return await stream.get_final_response()


class SessionRunner:
    """Keeps the session in memory. `requests` are logged only by a runner that stores it."""

    def __init__(
        self,
        settings: CellSettings,
        build_bundle: Callable[[], StrategyBundle],
        assemble: Callable[[StrategyBundle], Agent[Any]],
    ) -> None:
        self.bundle = build_bundle()
        self.session = AgentSession()
        self.tally = CounterTotals()
        self.requests: list[Persistence] = []
        self._settings = settings
        self._agent = assemble(self.bundle)

    async def say(
        self, messages: list[FrameworkMessage], options: dict[str, Any], consume: Consumer = to_the_end
    ) -> AgentResponse[Any]:
        with self.tally.counting(self.bundle):
            pending = self._run(self.session, messages, options)
            response: AgentResponse[Any] = await (consume(pending) if self._settings.stream else pending)
            return response

    def recall_record(self) -> str | None:
        """Return the text of the records that the agent wrote and the history still holds."""
        return self.bundle.record_in(stored_messages(self.session))

    def snapshot(self) -> Snapshot:
        opening = _next_prompts_opening(self.session, self.bundle.transient_key)
        return Snapshot(pickle.dumps(self.session), self.bundle.state(), opening)

    def restore(self, snapshot: Snapshot) -> None:
        self.session = pickle.loads(snapshot.pickled_session)
        self.bundle.restore(snapshot.bundle)

    def _run(self, session: AgentSession, messages: list[FrameworkMessage], options: dict[str, Any]) -> Any:
        run: Any = self._agent.run
        return run(messages, session=session, options=options, stream=self._settings.stream)
