"""The application around the agent: it keeps the session, and can go back to a snapshot of it."""

import pickle
import uuid
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from agent_framework import Agent, AgentResponse, AgentSession, included_messages
from agent_framework import Message as FrameworkMessage

from cachebench.prompts.prompt import flatten
from cachebench.records.schema import Persistence
from cachebench.settings.experiment import CellSettings
from cachebench.strategies.bundle import StrategyBundle
from cachebench.strategies.tally import Tally
from cachebench.trial.history import stored_messages, take_for_replay
from cachebench.trial.session_store import SessionStore
from cachebench_agent.conversation import Message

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


async def _to_the_end(stream: Any) -> Any:
    return await stream.get_final_response()


class SessionRunner:
    """Between requests, `--session-mode` can pass the session through JSON, and also rebuild the agent."""

    def __init__(
        self,
        settings: CellSettings,
        build_bundle: Callable[[], StrategyBundle],
        assemble: Callable[[StrategyBundle], Agent[Any]],
        store: SessionStore | None = None,
    ) -> None:
        self.bundle = build_bundle()
        self.session = AgentSession()
        self.store = store or SessionStore(settings.persistence_scenario)
        self.tally = Tally()
        self.requests: list[Persistence] = []
        self._settings = settings
        self._build_bundle = build_bundle
        self._assemble = assemble
        self._agent = assemble(self.bundle)

    async def say(
        self, messages: list[FrameworkMessage], options: dict[str, Any], consume: Consumer = _to_the_end
    ) -> AgentResponse[Any]:
        mode = self._settings.session_mode
        if mode == "restart":
            state, self.bundle = self.bundle.state(), self._build_bundle()
            self._agent = self._assemble(self.bundle)
            self.bundle.restore(state)
        with self.tally.counting(self.bundle):
            if mode != "memory" and self.bundle.persists_itself:
                return await self._say_persisted(messages, options, consume)
            self._round_trip()
            pending = self._run(self.session, messages, options)
            response: AgentResponse[Any] = await (consume(pending) if self._settings.stream else pending)
            self._round_trip()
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
        earlier = take_for_replay(session) if self._settings.history_mode == "replay" else []
        run: Any = self._agent.run
        return run([*earlier, *messages], session=session, options=options, stream=self._settings.stream)

    def _round_trip(self) -> None:
        if self._settings.session_mode != "memory":
            self.store.put(self.session.session_id, self.session.to_dict())
            self.session = AgentSession.from_dict(self.store.get(self.session.session_id))

    async def _say_persisted(
        self, messages: list[FrameworkMessage], options: dict[str, Any], consume: Consumer
    ) -> AgentResponse[Any]:
        from cachebench.strategies.maf.persistence import PersistedRequest

        store, source = self.store, self.session.session_id
        request = PersistedRequest(self.bundle, self.session, store.hooks())
        save_as = uuid.uuid4().hex if store.scenario == "branch" else None
        store.documents, store.events = {}, []
        store.put(source, self.session.to_dict())
        start, error = partial(self._run, messages=messages, options=options), None
        try:
            if self._settings.stream:
                return await request.stream(start, save_as, consume)
            return await request.run(start, save_as)
        except Exception as raised:
            error = type(raised).__name__
            raise
        finally:
            self._note_request(source, save_as or source, error)

    def _note_request(self, source: str, destination: str, error: str | None) -> None:
        events = self.store.events
        committed = "committed" in events
        if committed:
            self.session = AgentSession.from_dict(self.store.get(destination))
        if self.store.scenario != "none":
            request = Persistence(
                source=source,
                destination=destination,
                committed=committed,
                notified="notified" in events,
                error=error,
                events=tuple(event for event in events if event != "notified"),
            )
            self.requests.append(request)
