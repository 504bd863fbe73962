"""Play a scripted conversation without an agent, for a row whose strategy needs no framework.

The agent's loop copies and converts the whole history on every call, which makes a long replay slow. This sends the
same prompts, as a test checks.
"""

from cachebench.prompts.prompt import Prompt
from cachebench.providers.routes import SIM
from cachebench.trial.clients import AgentClient, TrialContext
from cachebench.trial.meter import ModelRequest
from cachebench.trial.session import SessionRunner
from cachebench.trial.setup import Setup
from cachebench.workloads.model import Step, Turn, Workload
from cachebench_agent.conversation import Usage
from cachebench_agent.strategy import StrategyBundle


def needs_no_agent(setup: Setup, workload: Workload, runner: SessionRunner) -> bool:
    """Whether no setting, model or strategy needs the framework's agent."""
    settings, bundle = setup.settings, runner.bundle
    is_plain = settings.agent == "plain" and not settings.stream and type(runner) is SessionRunner
    is_scripted = not workload.questions and all(
        turn.script and not turn.lookup and all(step.billing != "model" for step in turn.script)
        for turn in workload.turns
    )
    has_no_parts = bundle.strategy is None and not bundle.middleware
    return (
        setup.agent.provider == SIM
        and is_plain
        and is_scripted
        and not (bundle.tools or bundle.request_options)
        and (has_no_parts or bundle.without_framework is not None)
    )


class DirectPlayer:
    def __init__(self, context: TrialContext, bundle: StrategyBundle) -> None:
        self._client = AgentClient(context, lambda: False)
        self._script = context.script
        self._ledger = context.ledger
        self._compact = bundle.without_framework

    async def play(self, turn: Turn) -> None:
        for step in turn.script:
            await self._script.prepare(step)
            self._script.next_step()
            await self._call(step)
            for reply in step.messages[:1]:
                self._script.live_turn.arrive(reply)
            for call in step.reply.calls:
                self._script.result_of(call.name)

    async def _call(self, step: Step) -> None:
        prompt = self._script.uncompacted
        compaction = self._compact(prompt) if self._compact and step.billing != "none" else None
        if compaction:
            prompt = Prompt(prompt.tools, tuple(compaction.messages))
        await self._client.play(step, ModelRequest("agent", (), {}, prompt=prompt))
        if compaction:
            call = self._ledger.calls[-1]
            compaction.observe(Usage(input=call.input, cached=call.cached, written=call.written, output=call.output))
