"""Build a trial's agent, and its strategy's context. The code that agent_code.py prints takes the same steps."""

import operator
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from agent_framework import Agent, SupportsChatGetResponse, create_harness_agent

from cachebench.errors import InputError
from cachebench.providers.routes import SIM
from cachebench.settings.strategies import StrategySpec
from cachebench.simulator.cache_rules import ONE_HOUR, rules_of
from cachebench.strategies.catalog import build_bundle
from cachebench.strategies.context import context_for
from cachebench.strategies.crashes import StrategyCrashed
from cachebench.trial.meter import Meter
from cachebench.trial.session import SessionRunner
from cachebench.trial.setup import Setup
from cachebench.trial.summarizer import SummarizerClient
from cachebench_agent.agent_framework.wiring import add_compaction
from cachebench_agent.strategy import StrategyContext

# The harness's own features would add tools and instructions that the workload does not have.
_BARE_HARNESS = dict.fromkeys(("disable_todo", "disable_mode", "disable_file_memory", "disable_web_search"), True)


def build_agent(
    client: SupportsChatGetResponse[Any],
    runner: SessionRunner,
    context: StrategyContext,
    *,
    instructions: str,
    tools: Sequence[Any],
    outermost: Sequence[Any] = (),
) -> Agent[Any]:
    """`outermost` is middleware that comes before the strategy's. The meter adds the route's options later."""
    agent: Agent[Any] = new_agent(context.settings, client, instructions, tools=list(tools), middleware=list(outermost))
    # Every row stores its history in the same way, whether or not its strategy needs that.
    agent.require_per_service_call_history_persistence = True
    if history := runner.history_provider():
        agent.context_providers = [history]
    return add_compaction(agent, runner.bundle, tokenizer=context.tokenizer)


def new_agent(
    settings: Mapping[str, Any], client: Any, instructions: str, call: Callable[..., Any] = operator.call, **others: Any
) -> Any:
    """Make the agent that --agent names, with no compaction. Printed code gives a `call` that only writes it down."""
    if settings["agent"] == "harness":
        return call(create_harness_agent, client, agent_instructions=instructions, **_BARE_HARNESS, **others)
    return call(Agent, client, instructions, **others)


def build_context(
    setup: Setup, summarizer: SupportsChatGetResponse[Any] | None = None, clock: Callable[[], float] = time.time
) -> StrategyContext:
    """Without a `summarizer`, strategies can be built but not run."""
    rates = setup.prices.agent
    write_price = rates.base.write_rate(one_hour=setup.settings.cache_lifetime == "1h")
    return context_for(
        setup.settings,
        summarizer or SummarizerClient(_no_meter, setup.temperature, setup.settings.summary_max_tokens),
        setup.token_scale,
        clock=clock,
        cache_lifetime=_cache_lifetime(setup),
        read_price=min(rates.base.cached, write_price),
        write_price=write_price,
        price_line=rates.long_above,
        prefix_tokens=setup.prefix_tokens,
        can_pin_tools=setup.agent.route.pins_tools,
    )


def check_strategies(setup: Setup, specs: Sequence[StrategySpec]) -> None:
    """Build each strategy once, so that settings which it refuses are an InputError before anything is spent."""
    context = build_context(setup.for_seed(None))
    for spec in specs:
        # A builder that raises anything else crashes its own trials, before their first call.
        with suppress(StrategyCrashed):
            build_bundle(spec, context)


def largest_request_tokens(setup: Setup) -> int:
    """Half as much again as the largest prompt, for a tokenizer that counts more than ours, and the reply."""
    settings = setup.settings
    largest = max(setup.cell.context_window, setup.source.largest_prompt_tokens)
    return largest * 3 // 2 + max(settings.answer_max_tokens, settings.max_output_tokens)


def _cache_lifetime(setup: Setup) -> float | None:
    agent = setup.agent
    if agent.has_cache_lifetime and setup.settings.cache_lifetime == "1h" and agent.provider != SIM:
        return ONE_HOUR
    rules = agent.simulator.cache if agent.simulator else rules_of(agent.model)
    return rules.lifetime if rules else None


def _no_meter() -> Meter:
    raise InputError("A strategy may not call its summarizer while it is being built.")
