"""Make each lookup happen on its turn, and only then."""

from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from agent_framework import ChatContext, ChatMiddleware, ChatResponse, Content, FunctionTool, Message

from cachebench.trial.ledger import Ledger
from cachebench.trial.setup import Setup
from cachebench.workloads.model import Lookup, Turn, Workload

_NOT_NOW = "This report is not available now."


class Director(ChatMiddleware):
    """Sets `tool_choice` for each call.

    It runs outside the recall middleware, which may take a call for a record. The pin therefore
    stays until its lookup has run, and other turns leave the choice open so that recall can act.
    """

    def __init__(self, setup: Setup, workload: Workload, ledger: Ledger) -> None:
        self.fetched: set[str] = set()
        self._setup = setup
        self._workload = workload
        self._ledger = ledger
        self._due: Lookup | None = None

    def begin(self, turn: Turn | None) -> None:
        """Start a turn, or with None the probes."""
        self._due = turn.lookup if turn else None

    def tools(self) -> list[FunctionTool]:
        return [self._tool(lookup) for lookup in self._workload.lookups]

    async def process(self, context: ChatContext, call_next: Callable[[], Awaitable[None]]) -> None:
        options = dict(context.options or {})
        if self._ledger.phase == "probe":
            options["tool_choice"] = "none"
        elif options.get("tool_choice") != "none":  # The framework's way to end an endless tool loop.
            options["tool_choice"] = self._choice()
        context.options = options
        await call_next()

    def scripted_lookup(self) -> ChatResponse | None:
        """Return the call that is due, if the harness writes the lookups."""
        if self._due is None or not self._setup.scripts_tools:
            return None
        call = Content.from_function_call(f"call{self._ledger.turn:05d}", self._due.tool, arguments="{}")
        return ChatResponse(messages=[Message("assistant", [call])], finish_reason="tool_calls")

    def for_the_wire(self, options: Mapping[str, Any], *, for_recall: bool) -> dict[str, Any]:
        """With scripted lookups, our own choices are not sent: a change of choice can lose the cache."""
        choice = options.get("tool_choice")
        pins_recall = for_recall and isinstance(choice, Mapping) and choice != self._choice()
        steady = self._setup.scripts_tools and not pins_recall
        return {**options, "tool_choice": "auto" if steady else choice}

    def _choice(self) -> str | dict[str, str]:
        if self._due is None or not self._setup.settings.force_tool_calls:
            return "auto"
        return {"mode": "required", "required_function_name": self._due.tool}

    def _tool(self, lookup: Lookup) -> FunctionTool:
        async def fetch() -> str:
            # A model that could fetch a result again would hide what the strategy lost.
            if self._due is not lookup:
                return _NOT_NOW
            self._due = None
            self.fetched.add(lookup.tool)
            self._ledger.watch.told(lookup.result)
            return lookup.result

        return FunctionTool(
            name=lookup.tool,
            description=lookup.description,
            func=fetch,
            input_model={"type": "object", "properties": {}},
        )
