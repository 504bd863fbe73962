"""Build the agent. Trials and the code that agent_code.py prints both come from here, so they cannot differ."""

import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from agent_framework import Agent, CompactionProvider, SupportsChatGetResponse, create_harness_agent

from cachebench.errors import InputError
from cachebench.providers.routes import SIM
from cachebench.settings.strategies import StrategySpec
from cachebench.simulator.cache_rules import ONE_HOUR, rules_of
from cachebench.strategies import maf
from cachebench.strategies.bundle import StrategyBundle
from cachebench.strategies.catalog import build_bundle
from cachebench.strategies.context import BuildContext
from cachebench.strategies.crashes import StrategyCrashed
from cachebench.strategies.requirements import why_unusable
from cachebench.trial.agent_parts import StableHistory, number_inputs
from cachebench.trial.history import ArchivingHistory
from cachebench.trial.meter import Meter
from cachebench.trial.setup import Setup
from cachebench.trial.summarizer import SummarizerClient


def build_agent(
    client: SupportsChatGetResponse[Any],
    bundle: StrategyBundle,
    context: BuildContext,
    *,
    instructions: str,
    tools: Sequence[Any],
    options: Mapping[str, Any] | None = None,
    outermost: Sequence[Any] = (),
    innermost: Sequence[Any] = (),
) -> Agent[Any]:
    """One strategy object serves both before each model call and after each turn.

    In a trial the meter adds the route's options, so `options` and `innermost` are for printed code.
    """
    make: Callable[..., Any] = context.make
    settings, tokenizer, strategy = context.settings, context.tokenizer, bundle.strategy
    history = make(ArchivingHistory, bundle.transient_key) if settings.history_mode == "replay" else make(StableHistory)
    shared: dict[str, Any] = {
        "tools": [*tools, *bundle.tools],
        "middleware": [*outermost, number_inputs, *bundle.middleware, *innermost],
        "default_options": make(dict, options or {}, **bundle.request_options) if bundle.request_options else options,
        # Given a tokenizer, the framework counts every message on every call, even with no strategy.
        "tokenizer": None if strategy is None else tokenizer,
    }
    if settings.agent == "harness":
        harness: Agent[Any] = make(
            create_harness_agent,
            client,
            agent_instructions=instructions,
            **shared,
            max_context_window_tokens=settings.context_window,
            max_output_tokens=settings.max_output_tokens,
            history_provider=history,
            before_compaction_strategy=strategy,
            after_compaction_strategy=strategy,
            disable_compaction=strategy is None,
            disable_todo=True,
            disable_mode=True,
            disable_file_memory=True,
            disable_web_search=True,
        )
        return harness
    after_turn = (
        [make(CompactionProvider, after_strategy=strategy, tokenizer=tokenizer)] if strategy is not None else []
    )
    plain: Agent[Any] = make(
        Agent,
        client,
        instructions,
        **shared,
        context_providers=[history, *after_turn],
        compaction_strategy=strategy,
        require_per_service_call_history_persistence=True,
    )
    return plain


def build_context(
    setup: Setup, summarizer: SupportsChatGetResponse[Any] | None = None, clock: Callable[[], float] = time.time
) -> BuildContext:
    """Without a `summarizer`, strategies can be built but not run."""
    return BuildContext.of(
        setup.settings,
        summarizer or SummarizerClient(_no_meter, setup.temperature, setup.settings.summary_max_tokens),
        setup.token_scale,
        clock=clock,
        cache_lifetime=_cache_lifetime(setup),
        prices=setup.prices.agent,
        prefix_tokens=setup.prefix_tokens,
        can_pin_tools=setup.agent.route.pins_tools,
    )


def check_strategies(setup: Setup, specs: Sequence[StrategySpec]) -> None:
    """Build each strategy once, so that settings which it refuses are an InputError before anything is spent."""
    if setup.settings.media_profile != "none" and (reason := why_unusable(maf.DISTRIBUTION)):
        raise InputError(f"--media-profile cannot be used here: {reason}.")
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
