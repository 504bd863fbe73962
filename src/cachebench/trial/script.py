"""Make each lookup and each scripted reply happen on its turn, and only then."""

from collections import defaultdict, deque
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any

from agent_framework import ChatContext, ChatMiddleware, Content, FunctionTool
from agent_framework import Message as FrameworkMessage

from cachebench.prompts.prompt import Prompt
from cachebench.scoring.live_turn import LiveTurn
from cachebench.scoring.needs import NeedsScorer
from cachebench.trial.edits import with_edits
from cachebench.trial.ledger import Ledger
from cachebench.trial.setup import Setup
from cachebench.workloads.model import Lookup, Step, Turn, Workload
from cachebench.workloads.script_sizes import edited, prompts_of
from cachebench_agent.conversation import Message, ToolCall, ToolSpec

_NOT_NOW = "This report is not available now."
_END_OF_SCRIPT = Step(Message("assistant", ""), "none")


class _PlaybackTool(FunctionTool):
    """Shows a recorded schema, but takes any arguments: a recorded call need not have been valid."""

    def __init__(self, spec: ToolSpec, play: Callable[..., Awaitable[str]]) -> None:
        super().__init__(name=spec.name, description=spec.description, func=play, input_model={"type": "object"})
        self._recorded = dict(spec.parameters) or {"type": "object", "properties": {}}

    def to_json_schema_spec(self) -> dict[str, Any]:
        spec = super().to_json_schema_spec()
        return {**spec, "function": {**spec["function"], "parameters": self._recorded}}


class ScriptedTurnMiddleware(ChatMiddleware):
    """Sets `tool_choice` for each call.

    It runs outside the recall middleware, which may take a call for a record. The pin therefore
    stays until its lookup has run, and other turns leave the choice open so that recall can act.
    """

    def __init__(self, setup: Setup, workload: Workload, ledger: Ledger) -> None:
        self.fetched: set[str] = set()
        self.live_turn = LiveTurn()
        self.needs = NeedsScorer(workload, ledger.tracker.reader, setup.tokenizer)
        self.instructions = workload.instructions
        self.uncompacted = Prompt((), ())
        """The prompt of the scripted step that is due, if nothing compacts it."""
        self._prompts = prompts_of(workload)
        self._history: list[Message] = []
        self._setup = setup
        self._workload = workload
        self._ledger = ledger
        self._due: Lookup | None = None
        self._script: deque[Step] | None = None
        self._is_prepared = False
        self._results: defaultdict[str, deque[Message]] = defaultdict(deque)

    def begin(self, turn: Turn | None) -> None:
        """Start a turn, or with None the probes."""
        self._due = turn.lookup if turn else None
        self._script = deque(turn.script) if turn and (turn.script or not self._workload.questions) else None
        if turn:
            # The model is owed the turn as the recorded agent sent it, which need not be as it stored it.
            start, edits = len(self._history), turn.script[0].edits if turn.script else ()
            own = [edit._replace(place=edit.place - start) for edit in edits if edit.place >= start and edit.replaces]
            asked = next((edit.message for edit in own if edit.replaces and edit.place == len(turn.before)), None)
            self.live_turn.begin(asked.text if asked else turn.text, edited(turn.messages, own))
            self._history += turn.messages
            for message in turn.messages:
                self._ledger.tracker.note_given(message.text)
            self.fetched.update(call.name for message in turn.after for call in message.calls)

    def tools(self, as_result: Callable[[str], str | list[Content]]) -> list[FunctionTool]:
        """`as_result` turns a lookup's text into what its tool returns."""
        lookups = (self._lookup_tool(lookup, as_result) for lookup in self._workload.lookups)
        return [*lookups, *map(self._playback_tool, self._workload.tools)]

    async def process(self, context: ChatContext, call_next: Callable[[], Awaitable[None]]) -> None:
        options = dict(context.options or {})
        # A recording may end on a tool result. The loop then needs a closing reply, which is no call of the agent's.
        ended = self._script is not None and not self._script
        if ended:
            context.kwargs.pop("compaction_strategy", None)
        elif self._script:
            await self.prepare(step := self._script[0])
            if step.instructions is not None:
                options["instructions"] = step.instructions
            if (recorded := step.tools) is not None:
                of_strategy = (tool for tool in options.get("tools") or () if not isinstance(tool, _PlaybackTool))
                options["tools"] = [*map(self._playback_tool, recorded), *of_strategy]
        if ended or self._ledger.phase == "probe":
            options["tool_choice"] = "none"
        elif options.get("tool_choice") != "none":  # The framework's way to end an endless tool loop.
            options["tool_choice"] = self._choice()
        context.options = options
        await call_next()

    def as_recorded(self, messages: Sequence[FrameworkMessage]) -> Sequence[FrameworkMessage]:
        """Return the whole history with the changes that the recorded agent made to it for the call that is due."""
        edits = self._script[0].edits if self._script else ()
        return with_edits(messages, self._history, edits) if edits else messages

    def next_step(self) -> Step | None:
        """Return the reply that the harness writes for this call, if it writes one."""
        if self._script is not None:
            step = self._script.popleft() if self._script else _END_OF_SCRIPT
            self._is_prepared = False
            self._history += step.messages
            for call, result in zip(step.reply.calls, step.results, strict=True):
                self._results[call.name].append(Message("tool", result, answers_call=call.id))
            return step
        if self._due is None or not self._setup.scripts_tools:
            return None
        call = ToolCall(f"call{self._ledger.turn:05d}", self._due.tool, "{}")
        return Step(Message("assistant", "", (call,)), "none")

    def result_of(self, tool: str) -> str:
        """Deliver the next scripted result of `tool`."""
        waiting = self._results[tool]
        return self._deliver(waiting.popleft()) if waiting else _NOT_NOW

    def for_the_wire(self, options: Mapping[str, Any], *, for_recall: bool) -> dict[str, Any]:
        """With scripted lookups, our own choices are not sent: a change of choice can lose the cache."""
        choice = options.get("tool_choice")
        pins_recall = for_recall and isinstance(choice, Mapping) and choice != self._choice()
        steady = self._setup.scripts_tools and not pins_recall
        return {**options, "tool_choice": ("auto" if steady else choice) if options.get("tools") else None}

    async def prepare(self, step: Step) -> None:
        """Make `step` the one that is due. Its pause passes before the strategy runs, which may act on an expiry."""
        if self._is_prepared:
            return
        self._is_prepared = True
        self.instructions = self._workload.instructions if step.instructions is None else step.instructions
        if step.billing != "none":
            before, self.uncompacted = self.uncompacted, next(self._prompts)
            self._ledger.tracker.note_recorded(before, self.uncompacted)
        if not step.gap:
            return
        if self._setup.agent.simulator:
            self._ledger.skipped_seconds += step.gap
        elif self._setup.settings.wait_for_pauses:
            await self._ledger.controller.wait(step.gap)

    def _deliver(self, result: Message) -> str:
        self._ledger.tracker.note_given(result.text)
        self.live_turn.arrive(result)
        return result.text

    def _choice(self) -> str | dict[str, str]:
        if self._due is None or not self._setup.settings.force_tool_calls:
            return "auto"
        return {"mode": "required", "required_function_name": self._due.tool}

    def _lookup_tool(self, lookup: Lookup, as_result: Callable[[str], str | list[Content]]) -> FunctionTool:
        async def fetch() -> str | list[Content]:
            # A model that could fetch a result again would hide what the strategy lost.
            if self._due is not lookup:
                return _NOT_NOW
            self._due = None
            self.fetched.add(lookup.tool)
            return as_result(self._deliver(Message("tool", lookup.result)))

        schema = {"type": "object", "properties": {}}
        return FunctionTool(name=lookup.tool, description=lookup.description, func=fetch, input_model=schema)

    def _playback_tool(self, spec: ToolSpec) -> FunctionTool:
        async def play(**_: Any) -> str:
            return self.result_of(spec.name)

        return _PlaybackTool(spec, play)
