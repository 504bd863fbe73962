"""The course of a trial: converse, snapshot, probe, score."""

from agent_framework import AgentResponse, Message, included_messages

from cachebench.prompts.prefix import first_difference
from cachebench.records.schema import Probe, Scores
from cachebench.strategies.library import maf
from cachebench.trial.clients import TrialContext
from cachebench.trial.history import stored_messages
from cachebench.trial.messages import messages_of
from cachebench.trial.scoring import score_answers, score_memory, score_needs
from cachebench.trial.session import SessionRunner, Snapshot
from cachebench.trial.setup import Setup
from cachebench.trial.tracker import PromptDiff
from cachebench.workloads.model import Question, Turn


class Conversation:
    """Its public attributes hold what has been learnt so far, for the record of a trial that ends early."""

    def __init__(self, setup: Setup, stage: TrialContext, runner: SessionRunner) -> None:
        self.turns_done = 0
        self.probes: list[Probe] = []
        self.recall_record: str | None = None
        self.runner = runner
        self._setup = setup
        self._stage = stage
        self._ledger = stage.ledger
        self._workload = stage.workload
        self._checkpoints: dict[int, PromptDiff] = {}
        self._before_probes: dict[str, int] | None = None

    @property
    def counters(self) -> dict[str, int]:
        """The library's counters describe the conversation, but a summary that fails in a probe counts too."""
        now = dict(self.runner.tally.counts)
        failures = {name: count for name, count in now.items() if name.endswith("_failures")}
        return now if self._before_probes is None else self._before_probes | failures

    async def run(self) -> Scores:
        for turn in self._workload.turns:
            await self._converse(turn)
        self._before_probes = self.counters
        if self.runner.bundle.recall:
            standing = included_messages(stored_messages(self.runner.session))
            self.recall_record = "\n\n".join(filter(None, map(maf.record_text, standing))) or None
        if not self._workload.questions:
            self.probes = [_need(call, absent) for call, absent in self._stage.needs_met.items()]
            return score_needs(self._workload, self.probes)
        snapshot = self.runner.snapshot()
        self._ledger.phase = "probe"
        self._stage.script.begin(None)
        for question in self._workload.questions:
            for repeat in range(question.repeats):
                self.probes.append(await self._probe(snapshot, question, repeat))
        scores = score_answers(self._workload, self.probes, self._stage.script.fetched)
        return scores.model_copy(update={"memory": score_memory(self._workload, self._checkpoints, self.probes)})

    async def _converse(self, turn: Turn) -> None:
        recorded_gap = turn.script and turn.script[0].gap is not None
        if self.turns_done and not recorded_gap:
            await self._think(self._setup.settings.turn_gap)
        self._stage.script.begin(turn)
        await self._say(messages_of(turn), self._setup.settings.max_output_tokens)
        self.turns_done += 1
        if any(point.turn == self.turns_done for point in self._workload.checkpoints):
            self._checkpoints[self.turns_done] = self._ledger.last_diff

    async def _probe(self, snapshot: Snapshot, question: Question, repeat: int) -> Probe:
        self.runner.restore(snapshot)
        response = await self._say([Message("user", [question.text])], self._setup.settings.answer_max_tokens)
        sent = self._ledger.last_diff
        history = [message for message in sent.prompt.messages if message.role != "system"]
        return Probe(
            question=question.id,
            repeat=repeat,
            combined=question.combined,
            answer=response.text.encode(errors="replace").decode(),
            absent=tuple(fact.id for fact in question.facts if fact.id not in sent.facts),
            cut=response.finish_reason == "length",
            drifted=not self._setup.uses_server_history and first_difference(snapshot.messages, history) is not None,
        )

    async def _say(self, messages: list[Message], max_tokens: int) -> AgentResponse[None]:
        self._ledger.turn += 1
        # Sent with each turn, not as the agent's defaults, so that a rejected one can be dropped.
        options = {"max_tokens": max_tokens, "temperature": self._setup.temperature}
        try:
            return await self.runner.say(
                messages, options | ({"store": True} if self._setup.uses_server_history else {})
            )
        finally:
            self._ledger.check()

    async def _think(self, seconds: float) -> None:
        if self._setup.agent.simulator:
            self._ledger.skipped_seconds += seconds
        elif seconds:
            await self._ledger.controller.wait(seconds)


def _need(call: int, absent: tuple[str, ...]) -> Probe:
    return Probe(question=f"call {call}", repeat=0, combined=False, answer="", absent=absent, cut=False, drifted=False)
