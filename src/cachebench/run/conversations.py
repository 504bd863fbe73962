"""Make a trace into a conversation that can be replayed at the cost that it was billed."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from cachebench.auditing.calls import audit_calls
from cachebench.auditing.models import Models
from cachebench.pricing.lists import listed_rates
from cachebench.pricing.rates import Prices
from cachebench.prompts.tokens import get_tokenizer
from cachebench.providers.routes import SIM, parse_target, simulator_profile, token_scale
from cachebench.records.costs import cost_of
from cachebench.records.schema import Call
from cachebench.settings.audit import AuditSettings
from cachebench.settings.experiment import Experiment
from cachebench.simulator.cache_rules import rules_of
from cachebench.traces.model import Trace, TraceCall
from cachebench.traces.recorded_model import RecordedModel
from cachebench.traces.recorded_reads import recorded_reads
from cachebench.traces.replay import replay_of
from cachebench.traces.source import Conversation


def conversation_of(
    trace: Trace, facts: Sequence[str], experiment: Experiment, given: Collection[str]
) -> Conversation | None:
    """Return None if the trace has no call to replay. `given` names the settings that the user gave."""
    recorded, provider = RecordedModel.of(trace), experiment.provider
    is_known = bool(recorded.name) and _can_simulate(recorded.name or "", experiment)
    if is_known and "provider" not in given:
        provider = f"{SIM}:{recorded.name}"
    replay = replay_of(
        trace,
        facts,
        get_tokenizer(experiment.tokenizer),
        usual_scale=token_scale(parse_target(provider), experiment),
        reply_tokens=experiment.assumed_reply_tokens,
        recorded_times="turn_gap" not in given,
    )
    if replay is None:
        return None
    # What a log shows of its own model's cache and prices says nothing of another's.
    other_model = is_known and parse_target(provider).model != recorded.name
    other_rules = bool(rules_of(recorded.name or "")) and any(name.startswith("sim_cache") for name in given)
    turned_on = "cache_lifetime" in given and not any(call.cached or call.written for call in replay.calls)
    same_cache = replay.has_bill and not (other_model or other_rules or turned_on or "turn_gap" in given)
    lifetime = "1h" if recorded.one_hour_cache else "5m"
    marks_opening = True
    if same_cache:
        profile = simulator_profile(parse_target(provider), experiment.model_copy(update={"cache_lifetime": lifetime}))
        tokenizer = get_tokenizer(experiment.tokenizer, replay.token_scale)
        reads, marks_opening = recorded_reads(replay.workload, replay.calls, profile.cache, tokenizer)
        replay = replay.with_steps(recorded_read=reads)
    factors = _price_factors(trace, recorded) if replay.has_bill and not other_model else {}

    def priced(call: TraceCall) -> Call:
        return replace(_as_call(call, recorded), price_factor=factors.get(id(call), 1.0))

    own_lifetime = not {"cache_lifetime", "sim_cache_lifetime"} & set(given)
    as_recorded = same_cache and (own_lifetime or experiment.cache_lifetime == lifetime)
    return Conversation(
        replay.with_steps(price_factor=(factors.get(id(call), 1.0) for call in replay.calls)),
        recorded,
        provider,
        one_hour_cache=recorded.one_hour_cache and own_lifetime,
        marks_opening=marks_opening,
        billed=tuple(map(priced, replay.calls)) if as_recorded else (),
        unreplayed=tuple(map(priced, replay.unreplayed)) if replay.has_bill else (),
    )


def _can_simulate(model: str, experiment: Experiment) -> bool:
    has_rules = experiment.sim_cache != "model" or rules_of(model) is not None
    return has_rules and (experiment.price_input is not None or listed_rates(model, None) is not None)


def _price_factors(trace: Trace, recorded: RecordedModel) -> dict[int, float]:
    """Map each call's `id` to its price in an audit, over its price at the main model's list prices of today."""
    if (rates := listed_rates(recorded.name or "", None)) is None:
        return {}
    factors, prices = {}, Prices(agent=rates)
    for audited in audit_calls(trace, Models(AuditSettings())):
        call = trace.calls[audited.number - 1]
        if usual := cost_of(_as_call(call, recorded), prices).total:
            factors[id(call)] = round(audited.usd / usual, 4)
    return factors


def _as_call(call: TraceCall, recorded: RecordedModel) -> Call:
    """A record's counts must add up, which a log's need not."""
    tokens = call.input or 0
    cached = min(call.cached or 0, tokens)
    written = tokens - cached if call.written is None else min(call.written, tokens - cached)
    hourly = written * recorded.one_hour_cache if call.written_1h is None else min(call.written_1h, written)
    return Call(
        "conversation",
        "agent",
        0,
        "ok",
        input=tokens,
        cached=cached,
        written=written,
        written_1h=hourly,
        output=call.output,
    )
