"""The course of a trial: converse, snapshot, probe, score."""

from agent_framework import AgentResponse
from agent_framework import Message as FrameworkMessage

from cachebench.prompts.prefix import first_difference
from cachebench.records.schema import Probe, Scores
from cachebench.scoring.answers import Answer, score_answers, score_memory
from cachebench.scoring.facts import Held
from cachebench.trial.clients import TrialContext
from cachebench.trial.direct import DirectPlayer, needs_no_agent
from cachebench.trial.session import SessionRunner, SessionSnapshot
from cachebench.trial.setup import Setup
from cachebench.workloads.model import Question, Turn
from cachebench_agent.conversation import Message


class ConversationPlayer:
    """Its public attributes hold what has been learnt so far, for the record of a trial that ends early."""

    def __init__(self, setup: Setup, context: TrialContext, runner: SessionRunner) -> None:
        self.turns_done = 0
        self.recall_record: str | None = None
        self.runner = runner
        self._setup = setup
        self._script = context.script
        self._ledger = context.ledger
        self._workload = context.workload
        self._checkpoints: dict[int, tuple[Held, int]] = {}
        self._answers: list[Answer] = []
        self._reader = context.ledger.tracker.reader
        is_direct = needs_no_agent(setup, context.workload, runner)
        self._direct = DirectPlayer(context, runner.bundle) if is_direct else None
        self._before_probes: dict[str, int] | None = None

    @property
    def probes(self) -> list[Probe]:
        return [answer.probe for answer in self._answers] if self._workload.questions else self._script.needs.probes

    @property
    def counters(self) -> dict[str, int]:
        own = self._script.live_turn.counters.copy()
        setup = self._setup
        if setup.summarizer.simulator or (setup.cell.evidence == "simulated" and setup.summarizer == setup.agent):
            own["summary_unrecognised"] = self._ledger.tracker.unrecognised_summaries
        return self._library_counters() | +own

    def _library_counters(self) -> dict[str, int]:
        """The library's counters describe the conversation, but a summary that fails in a probe counts too."""
        now = dict(self.runner.tally.counts)
        failures = {name: count for name, count in now.items() if name.endswith("_failures")}
        return now if self._before_probes is None else self._before_probes | failures

    async def run(self) -> Scores:
        for turn in self._workload.turns:
            await self._converse(turn)
        self._before_probes = self._library_counters()
        self.recall_record = self.runner.recall_record()
        if not self._workload.questions:
            return self._script.needs.scores()
        snapshot = self.runner.snapshot()
        self._ledger.phase = "probe"
        self._script.begin(None)
        for question in self._workload.questions:
            for repeat in range(question.repeats):
                self._answers.append(await self._probe(snapshot, question, repeat))
        scores = score_answers(self._workload, self._reader, self._answers, self._script.fetched)
        memory = score_memory(self._workload, self._reader, self._checkpoints, self._answers)
        return scores.model_copy(update={"memory": memory})

    async def _converse(self, turn: Turn) -> None:
        recorded_gap = turn.script and turn.script[0].gap is not None
        if self.turns_done and not recorded_gap:
            await self._think(self._setup.settings.turn_gap)
        self._script.begin(turn)
        if self._direct:
            self._ledger.turn += 1
            with self.runner.tally.counting(self.runner.bundle):
                await self._direct.play(turn)
        else:
            await self._say(self.runner.messages_of(turn), self._setup.settings.max_output_tokens)
        self.turns_done += 1
        if any(point.turn == self.turns_done for point in self._workload.checkpoints):
            self._checkpoints[self.turns_done] = self._ledger.last_diff.held, self._ledger.last_diff.tokens

    async def _probe(self, snapshot: SessionSnapshot, question: Question, repeat: int) -> Answer:
        self.runner.restore(snapshot)
        self._script.live_turn.mark_read()
        self._script.live_turn.begin(question.text, [Message("user", question.text)])
        response = await self._say([FrameworkMessage("user", [question.text])], self._setup.settings.answer_max_tokens)
        sent, text = self._ledger.last_diff, response.text.encode(errors="replace").decode()
        call = next(call for call in reversed(self._ledger.calls) if call.role == "agent" and call.outcome == "ok")
        history = [message for message in sent.prompt.messages if message.role != "system"]
        probe = Probe(
            question=question.id,
            repeat=repeat,
            combined=question.combined,
            answer=text,
            absent=tuple(fact.id for fact in question.facts if not sent.held.kept & self._reader.bits[fact.id]),
            cut=call.cut,
            drifted=not self._setup.uses_server_history and first_difference(snapshot.messages, history) is not None,
            unfinished=call.unfinished,
        )
        # The simulated model copies values without understanding them, so it is held to the scorer's standard.
        # A set of facts is a bit mask, in which -1 is all of them.
        readable = sent.held.kept if self._setup.cell.evidence == "simulated" else -1
        return Answer(question, probe, sent.held, self._reader.values_in(text) & readable)

    async def _say(self, messages: list[FrameworkMessage], max_tokens: int) -> AgentResponse[None]:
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
