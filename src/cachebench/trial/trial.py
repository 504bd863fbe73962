"""Run one trial, and make its record however it ends."""

import asyncio
import uuid
from contextlib import AsyncExitStack
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import cache
from importlib.metadata import version
from typing import Any

from agent_framework import Agent

from cachebench.errors import CachebenchError, RunStopped, SeedFailed
from cachebench.providers.clients import ClientConfig
from cachebench.providers.connection import Connection
from cachebench.providers.routes import SIM, Target
from cachebench.records.schema import FORMAT, RECORD_TYPE, Call, Record, Scores, Status
from cachebench.reference.sessions import runner_for
from cachebench.secrets import mask, masked
from cachebench.settings.experiment import CONTROL
from cachebench.settings.strategies import StrategySpec
from cachebench.strategies.catalog import build_bundle
from cachebench.strategies.crashes import StrategyCrashed, ToolErrors, raised_by
from cachebench.strategies.plugins import Plugin
from cachebench.trial.agent import build_agent, build_context, largest_request_tokens
from cachebench.trial.clients import AgentClient, TrialContext
from cachebench.trial.controller import RunController
from cachebench.trial.conversation import ConversationPlayer
from cachebench.trial.ledger import Ledger, Overflow
from cachebench.trial.meter import Meter
from cachebench.trial.salt import new_salt
from cachebench.trial.script import ScriptedTurnMiddleware
from cachebench.trial.session import SessionRunner
from cachebench.trial.setup import Setup
from cachebench.trial.summarizer import SummarizerClient
from cachebench.trial.tracker import PromptTracker
from cachebench_agent.strategy import StrategyBundle

_VERSION = version("cachebench")


@dataclass(frozen=True)
class TrialResult:
    """`error` is why the trial has no result, if it has none."""

    record: Record = field(repr=False)  # asyncio.run takes the repr of its result.
    error: CachebenchError | None


def run_trial(setup: Setup, strategy: StrategySpec, seed: int, controller: RunController) -> TrialResult:
    """Make one attempt, from a cold cache. Clients are built inside, since they die with their event loop."""
    own = setup.as_recorded(seed) if strategy.name == CONTROL else setup.for_seed(seed)
    return asyncio.run(_Trial(own, strategy, seed, controller).run())


class _Trial:
    def __init__(self, setup: Setup, strategy: StrategySpec, seed: int, controller: RunController) -> None:
        self._setup = setup
        self._strategy = strategy
        self._seed = seed
        self._started = datetime.now(UTC)
        self._salt = new_salt()
        self._workload = setup.source.workload(seed)
        tracker = PromptTracker.of(self._workload, setup.tokenizer, scorer=setup.cell.scorer)
        self._ledger = Ledger((setup.cell.id, strategy.name, seed), tracker, setup.prices, controller)
        self._script = ScriptedTurnMiddleware(setup, self._workload, self._ledger)
        self._closing = AsyncExitStack()
        self._meters: list[Meter] = []
        self._conversation: ConversationPlayer | None = None

    async def run(self) -> TrialResult:
        controller = self._ledger.controller
        try:
            async with self._closing:
                self._conversation = self._assemble()
                scores = await controller.unless_interrupted(asyncio.create_task(self._conversation.run()))
        except RunStopped as stop:
            return TrialResult(self._record("stopped", error=str(stop)), controller.stop(str(stop)))
        except Exception as error:  # Whatever broke, the calls were paid for and must be stored.
            return self._ended_by(error)
        return TrialResult(self._record("completed", scores=scores), None)

    def _ended_by(self, error: Exception) -> TrialResult:
        bundle = self._conversation.runner.bundle if self._conversation else StrategyBundle(None)
        if isinstance(error, (Overflow, *bundle.overflow_errors)):
            return TrialResult(self._record("overflowed", error=str(error)), None)
        if isinstance(error, SeedFailed):
            failure = error
        else:
            failure = (StrategyCrashed if raised_by(bundle, error) else SeedFailed)(self._describe(error))
        status: Status = "crashed" if isinstance(failure, StrategyCrashed) else "failed"
        return TrialResult(self._record(status, error=str(failure)), failure)

    def _describe(self, error: Exception) -> str:
        named = str(error) if isinstance(error, CachebenchError) else f"{type(error).__name__}: {error}"
        return mask(named + (build.place_of(error) if isinstance(build := self._strategy.build, Plugin) else ""))

    def _assemble(self) -> ConversationPlayer:
        setup = self._setup
        summary_meter = cache(lambda: self._meter(setup.summarizer))
        real_writer = setup.agent.provider == SIM and setup.summarizer.provider != SIM and not self._workload.questions
        meter = self._meter(setup.agent)
        shared = TrialContext(self._workload, meter, self._script, self._ledger, summary_meter if real_writer else None)
        summarizer = SummarizerClient(summary_meter, setup.temperature, setup.settings.summary_max_tokens)
        context = build_context(setup, summarizer, self._clock)

        def new_agent(runner: SessionRunner) -> Agent[Any]:
            bundle = runner.bundle
            return build_agent(
                AgentClient(shared, lambda: bundle.asking_for_record),
                runner,
                context,
                instructions=self._workload.instructions,
                tools=self._script.tools(runner.lookup_result),
                outermost=[self._script, *([ToolErrors(bundle, self._tool_crashed)] if bundle.tools else [])],
            )

        runner = runner_for(setup.settings)(setup.settings, lambda: build_bundle(self._strategy, context), new_agent)
        return ConversationPlayer(setup, shared, runner)

    def _clock(self) -> float:
        """The simulator's cache knows only the skipped time, so a strategy must see the same."""
        return self._ledger.skipped_seconds if self._setup.agent.simulator else self._ledger.now

    def _tool_crashed(self, error: Exception) -> None:
        self._ledger.end(StrategyCrashed(f"its tool raised {self._describe(error)}"))

    def _meter(self, target: Target) -> Meter:
        settings, operation = self._setup.settings, self._setup.operation
        config = ClientConfig(
            target=target,
            routing_key=f"cachebench-{self._salt}",
            timeout=operation.request_timeout,
            largest_request_tokens=largest_request_tokens(self._setup),
            clock=lambda: self._ledger.skipped_seconds,
            closing=self._closing,
            settings=settings,
        )
        meter = Meter(
            Connection(config),
            self._ledger,
            salt=self._salt,
            retry_scale=operation.retry_delay,
            window=self._setup.cell.context_window,
        )
        self._meters.append(meter)
        return meter

    def _record(self, status: Status, *, scores: Scores | None = None, error: str | None = None) -> Record:
        dropped = {name for meter in self._meters for name in meter.connection.dropped}
        conversation, recording = self._conversation, self._setup.seed_models.get(self._seed)
        record = Record(
            record_type=RECORD_TYPE,
            format=FORMAT,
            attempt=uuid.uuid4().hex,
            run=self._setup.run_id,
            started=self._started,
            cachebench_version=_VERSION,
            cell=self._setup.cell,
            strategy=self._strategy.name,
            strategy_source=self._strategy.fingerprint,
            seed=self._seed,
            status=status,
            error=error,
            prices=self._setup.prices,
            min_correctness=self._setup.min_correctness,
            min_passages_pct=self._setup.min_passages_pct,
            turns_done=conversation.turns_done if conversation else 0,
            turns_total=len(self._workload.turns),
            lookups_done=len(self._script.fetched),
            dropped_options=tuple(sorted(dropped)),
            counters={**self._ledger.counters, **(conversation.counters if conversation else {})},
            facts={fact.id: fact.value for fact in self._workload.facts},
            fact_contexts={fact.id: fact.context for fact in self._workload.facts if fact.context},
            calls=tuple(self._calls()),
            unreplayed=recording.unreplayed if recording else (),
            bill=recording.bill if recording else None,
            probes=tuple(conversation.probes) if conversation else (),
            recall_record=conversation.recall_record if conversation else None,
            persistence=tuple(conversation.runner.requests) if conversation else (),
            scores=scores,
        )
        return masked(record)

    def _calls(self) -> list[Call]:
        """A model that reports its cache hits, but never a count of zero, is leaving out its misses."""

        def model(call: Call) -> str:
            return (self._setup.summarizer if call.role == "summarizer" else self._setup.agent).name

        calls = self._ledger.calls
        omitting = {model(call) for call in calls if call.cached} - {model(call) for call in calls if call.cached == 0}
        return [
            replace(call, cached=call.cached or 0) if call.input and model(call) in omitting else call for call in calls
        ]
