"""The application around the agent: it keeps the session, and can go back to a snapshot of it."""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from agent_framework import Agent, AgentResponse, AgentSession, Message, included_messages

from cachebench.prompt import PromptMessage, flatten
from cachebench.settings.experiment import CellSettings
from cachebench.strategies.library import RECALL_PROMPT_KEY
from cachebench.strategies.rig import Rig
from cachebench.trial.agent import HISTORY


@dataclass(frozen=True)
class Snapshot:
    session: AgentSession
    rig: dict[str, Any]

    @property
    def messages(self) -> list[PromptMessage]:
        """The stored history that a next prompt would begin with, if nothing compacted it further."""
        stored: list[Message] = self.session.state.get(HISTORY, {}).get("messages", [])
        kept = included_messages(stored)
        return flatten([message for message in kept if not message.additional_properties.get(RECALL_PROMPT_KEY)])


class Host:
    def __init__(self, settings: CellSettings, rig: Rig, assemble: Callable[[Rig], Agent[Any]]) -> None:
        self.rig = rig
        self._settings = settings
        self._agent = assemble(rig)
        self._session = AgentSession()

    async def say(self, text: str, options: dict[str, Any]) -> AgentResponse[Any]:
        request: Any = {"session": self._session, "options": options}
        if self._settings.stream:
            return await self._agent.run(text, stream=True, **request).get_final_response()
        response: AgentResponse[Any] = await self._agent.run(text, **request)
        return response

    def counters(self) -> dict[str, int]:
        return self.rig.counters()

    def snapshot(self) -> Snapshot:
        return Snapshot(copy.deepcopy(self._session), self.rig.state())

    def restore(self, snapshot: Snapshot) -> None:
        self._session = copy.deepcopy(snapshot.session)
        self.rig.restore(snapshot.rig)
