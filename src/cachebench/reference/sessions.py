"""Run a session as maf-cachebench can: stored between requests, with its history sent again, or with media.

A trial meets all of this in one place, `runner_for`.
"""

import uuid
from collections.abc import Callable
from functools import partial
from typing import Any

from agent_framework import Agent, AgentResponse, AgentSession, Content, HistoryProvider
from agent_framework import Message as FrameworkMessage

from cachebench.records.schema import Persistence
from cachebench.reference.history import ArchivingHistory, take_for_replay
from cachebench.reference.media import messages_with_media, rich_result
from cachebench.reference.session_store import SessionStore
from cachebench.settings.experiment import CellSettings
from cachebench.trial.session import SessionRunner
from cachebench.workloads.model import Turn
from cachebench_agent.strategy import StrategyBundle


def runner_for(settings: CellSettings) -> type[SessionRunner]:
    modes = (settings.session_mode, settings.history_mode, settings.media_profile, settings.result_rewrite_profile)
    return SessionRunner if modes == ("memory", "incremental", "none", "none") else ReferenceRunner


class ReferenceRunner(SessionRunner):
    """Between requests, `--session-mode` can pass the session through JSON, and also rebuild the agent."""

    def __init__(
        self,
        settings: CellSettings,
        build_bundle: Callable[[], StrategyBundle],
        assemble: Callable[[SessionRunner], Agent[Any]],
        store: SessionStore | None = None,
    ) -> None:
        super().__init__(settings, build_bundle, assemble)
        self.store = store or SessionStore(settings.persistence_scenario)
        self._build_bundle = build_bundle
        self._assemble = assemble

    def history_provider(self) -> HistoryProvider | None:
        return ArchivingHistory(self.bundle.transient_key) if self._settings.history_mode == "replay" else None

    def messages_of(self, turn: Turn) -> list[FrameworkMessage]:
        return messages_with_media(turn)

    def lookup_result(self, text: str) -> str | list[Content]:
        return text if self._settings.result_rewrite_profile == "none" else rich_result(text)

    async def say(self, messages: list[FrameworkMessage], options: dict[str, Any]) -> AgentResponse[Any]:
        mode = self._settings.session_mode
        if mode == "restart":
            state, self.bundle = self.bundle.state(), self._build_bundle()
            self._agent = self._assemble(self)
            self.bundle.restore(state)
        if mode != "memory" and self.bundle.persists_itself:
            with self.tally.counting(self.bundle):
                return await self._say_persisted(messages, options)
        self._round_trip()
        response = await super().say(messages, options)
        self._round_trip()
        return response

    def _run(self, session: AgentSession, messages: list[FrameworkMessage], options: dict[str, Any]) -> Any:
        earlier = take_for_replay(session) if self._settings.history_mode == "replay" else []
        return super()._run(session, [*earlier, *messages], options)

    def _round_trip(self) -> None:
        if self._settings.session_mode != "memory":
            self.store.put(self.session.session_id, self.session.to_dict())
            self.session = AgentSession.from_dict(self.store.get(self.session.session_id))

    async def _say_persisted(self, messages: list[FrameworkMessage], options: dict[str, Any]) -> AgentResponse[Any]:
        from cachebench.strategies.maf.persistence import PersistedRequest

        store, source = self.store, self.session.session_id
        request = PersistedRequest(self.bundle, self.session, store.hooks())
        save_as = uuid.uuid4().hex if store.scenario == "branch" else None
        store.documents, store.events = {}, []
        store.put(source, self.session.to_dict())
        start, error = partial(self._run, messages=messages, options=options), None
        try:
            if self._settings.stream:
                return await request.stream(start, save_as, self.read_stream)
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
