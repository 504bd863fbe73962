"""Run one trial, and make its record however it ends."""

import asyncio
import uuid
from contextlib import AsyncExitStack
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import cache
from importlib.metadata import version
from typing import Any

from agent_framework import Agent

from cachebench.errors import CachebenchError, RunStopped, SeedFailed
from cachebench.prefix import first_difference
from cachebench.providers.clients import Dial
from cachebench.providers.connection import Connection
from cachebench.providers.faults import redact
from cachebench.providers.routes import Target
from cachebench.records.schema import FORMAT, RECORD_TYPE, Call, Probe, Record, Scores, Status
from cachebench.strategies.catalog import Entry
from cachebench.strategies.context import StrategyContext
from cachebench.strategies.library import maf
from cachebench.strategies.rig import Rig
from cachebench.tokens import get_tokenizer
from cachebench.trial.agent import build_agent
from cachebench.trial.clients import AgentClient, SummarizerClient
from cachebench.trial.director import Director
from cachebench.trial.host import Host, Snapshot
from cachebench.trial.ledger import Ledger, Overflow
from cachebench.trial.meter import Meter, interruptible
from cachebench.trial.salt import new_salt
from cachebench.trial.scoring import score
from cachebench.trial.setup import Setup
from cachebench.trial.supervisor import POLL_SECONDS, Supervisor
from cachebench.trial.watch import PromptWatch
from cachebench.workloads.model import Question

_VERSION = version("cachebench")


@dataclass(frozen=True)
class Result:
    """`error` is why the trial has no result, if it has none."""

    record: Record
    error: CachebenchError | None


def run_trial(setup: Setup, strategy: Entry, seed: int, supervisor: Supervisor) -> Result:
    """Make one attempt, from a cold cache. Clients are built inside, since they die with their event loop."""
    return asyncio.run(_Trial(setup, strategy, seed, supervisor).run())


class _Trial:
    def __init__(self, setup: Setup, strategy: Entry, seed: int, supervisor: Supervisor) -> None:
        self._setup = setup
        self._settings = setup.settings
        self._strategy = strategy
        self._seed = seed
        self._started = datetime.now(UTC)
        self._salt = new_salt()
        self._workload = setup.source.workload(seed)
        self._tokenizer = get_tokenizer(setup.settings.tokenizer)
        self._temperature = None if setup.settings.no_temperature else 0.0
        watch = PromptWatch(self._workload.facts, self._tokenizer)
        self._ledger = Ledger((setup.cell.id, strategy.name, seed), watch, setup.prices, supervisor)
        self._director = Director(setup, self._workload, self._ledger)
        self._closing = AsyncExitStack()
        self._meters: list[Meter] = []
        self._probes: list[Probe] = []
        self._counters: dict[str, int] = {}
        self._turns_done = 0

    async def run(self) -> Result:
        try:
            async with self._closing:
                scores = await interruptible(asyncio.create_task(self._measure()), self._ledger, POLL_SECONDS)
        except (Overflow, maf.CompactionBudgetExceeded) as overflow:
            return Result(self._record("overflowed", error=str(overflow)), None)
        except RunStopped as stop:
            return Result(self._record("stopped", error=str(stop)), self._ledger.supervisor.stop(str(stop)))
        except Exception as error:  # Whatever broke, the calls were paid for and must be stored.
            failure = error if isinstance(error, SeedFailed) else SeedFailed(redact(_named(error)))
            return Result(self._record("failed", error=str(failure)), failure)
        return Result(self._record("completed", scores=scores), None)

    async def _measure(self) -> Scores:
        host = self._host()
        try:
            await self._converse(host)
        finally:
            self._counters = host.counters()
        snapshot = host.snapshot()
        self._ledger.phase = "probe"
        self._director.begin(None)
        for question in self._workload.questions:
            for repeat in range(question.repeats):
                self._probes.append(await self._probe(host, snapshot, question, repeat))
        # Other counters describe the conversation. A summary that fails in a probe still spoils the answer.
        self._counters |= {name: count for name, count in host.counters().items() if name.endswith("_failures")}
        return score(self._workload, self._probes, self._director.fetched)

    async def _converse(self, host: Host) -> None:
        for turn in self._workload.turns:
            if self._turns_done:
                await self._think(self._settings.turn_gap)
            self._director.begin(turn)
            self._ledger.watch.told(turn.text)
            await self._say(host, turn.text, self._settings.max_output_tokens)
            self._turns_done += 1

    async def _probe(self, host: Host, snapshot: Snapshot, question: Question, repeat: int) -> Probe:
        host.restore(snapshot)
        self._ledger.agent_sightings.clear()
        response = await self._say(host, question.text, self._settings.answer_max_tokens)
        sent = self._ledger.agent_sightings[0]
        history = [message for message in sent.prompt.messages if message.role != "system"]
        return Probe(
            question=question.id,
            repeat=repeat,
            combined=question.combined,
            answer=response.text.encode(errors="replace").decode(),
            absent=tuple(fact.id for fact in question.facts if fact.id not in sent.facts),
            cut=response.finish_reason == "length",
            drifted=first_difference(snapshot.messages, history) is not None,
        )

    async def _say(self, host: Host, text: str, max_tokens: int) -> Any:
        self._ledger.turn += 1
        # Sent with each turn, not as the agent's defaults, so that a rejected one can be dropped.
        options = {"max_tokens": max_tokens, "temperature": self._temperature}
        try:
            return await host.say(text, options)
        finally:
            self._ledger.check()

    async def _think(self, seconds: float) -> None:
        if self._setup.agent.simulator:
            self._ledger.skipped_seconds += seconds
        elif seconds:
            await self._ledger.supervisor.wait(seconds)

    def _host(self) -> Host:
        meter = self._meter(self._setup.agent)
        summarizer = SummarizerClient(cache(lambda: self._meter(self._setup.summarizer)), self._temperature)
        context = StrategyContext(self._settings, self._tokenizer, summarizer)

        def assemble(rig: Rig) -> Agent[Any]:
            return build_agent(
                AgentClient(meter, self._director, lambda: rig.asking_for_record),
                rig,
                settings=self._settings,
                tokenizer=self._tokenizer,
                instructions=self._workload.instructions,
                tools=self._director.tools(),
                director=self._director,
            )

        rig = Rig(self._strategy, context, pins_tools=self._setup.agent.route.pins_tools)
        return Host(self._settings, rig, assemble)

    def _meter(self, target: Target) -> Meter:
        settings, operation = self._settings, self._setup.operation
        largest = max(settings.context_window, self._setup.source.largest_prompt_tokens)
        dial = Dial(
            target=target,
            routing_key=f"cachebench-{self._salt}",
            timeout=operation.request_timeout,
            # Half as much again, for a tokenizer that counts more than ours.
            largest_request_tokens=largest * 3 // 2 + max(settings.answer_max_tokens, settings.max_output_tokens),
            clock=lambda: self._ledger.skipped_seconds,
            closing=self._closing,
        )
        self._meters.append(Meter(Connection(dial), self._ledger, salt=self._salt, retry_scale=operation.retry_delay))
        return self._meters[-1]

    def _record(self, status: Status, *, scores: Scores | None = None, error: str | None = None) -> Record:
        dropped = {name for meter in self._meters for name in meter.connection.dropped}
        return Record(
            record_type=RECORD_TYPE,
            format=FORMAT,
            attempt=uuid.uuid4().hex,
            run=self._setup.run_id,
            started=self._started,
            cachebench_version=_VERSION,
            cell=self._setup.cell,
            strategy=self._strategy.name,
            seed=self._seed,
            status=status,
            error=error,
            prices=self._setup.prices,
            min_correctness=self._setup.min_correctness,
            turns_done=self._turns_done,
            turns_total=len(self._workload.turns),
            lookups_done=len(self._director.fetched),
            dropped_options=tuple(sorted(dropped)),
            counters={**self._ledger.counters, **self._counters},
            facts={fact.id: fact.value for fact in self._workload.facts},
            calls=tuple(self._calls()),
            probes=tuple(self._probes),
            scores=scores,
        )

    def _calls(self) -> list[Call]:
        """Where a provider leaves out a count of zero, a trial with any cache figure has them all."""
        calls = self._ledger.calls
        if self._setup.agent.route.omits_zero_cache and any(call.cached is not None for call in calls):
            return [replace(call, cached=call.cached or 0) if call.input else call for call in calls]
        return calls


def _named(error: Exception) -> str:
    return str(error) if isinstance(error, CachebenchError) else f"{type(error).__name__}: {error}"
