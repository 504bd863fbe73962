"""Plan a run on the user's recorded conversations."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Self

from cachebench.auditing.audit import findings_in
from cachebench.auditing.period import Period
from cachebench.english import counted
from cachebench.errors import InputError
from cachebench.providers.routes import SIM, parse_target
from cachebench.records.reading import Warn
from cachebench.records.schema import Origin
from cachebench.run.cell import CellPlan, set_up
from cachebench.run.conversations import conversation_of
from cachebench.run.plan import plan_cell
from cachebench.secrets import mask
from cachebench.settings.base import flag
from cachebench.settings.experiment import Experiment
from cachebench.settings.traces import TraceSettings
from cachebench.strategies.maf.specs.tool_summary import RecordOptions
from cachebench.traces.model import Trace
from cachebench.traces.reading import read_traces
from cachebench.traces.source import Conversation, TraceSource
from cachebench.traces.supplements import Supplements
from cachebench.trial.setup import SeedModel, Setup

_NAMES_SHOWN = 3
_LEAST_MISTAKE_PCT = 1.0


@dataclass(frozen=True)
class Traces:
    """`experiment` has the settings that the user left open filled in, and `choices` says how.

    Those settings are named in `chosen`. `origin` has the command, and the mistakes that an audit finds.
    """

    source: TraceSource
    experiment: Experiment
    choices: tuple[str, ...]
    chosen: frozenset[str]
    origin: Origin

    @classmethod
    def read(
        cls,
        paths: Sequence[str],
        experiment: Experiment,
        settings: TraceSettings,
        *,
        facts: Sequence[str] = (),
        period: Period | None = None,
        given: Collection[str],
        warn: Warn,
    ) -> Self:
        """`given` names the settings that the user gave or sweeps: the recordings decide the others.

        With a `period`, only the conversations that ended in it are replayed.
        """
        if parse_target(experiment.provider).provider != SIM:
            raise InputError("Recordings are billed by the simulator: give --provider sim:MODEL, not a real provider.")
        supplements = Supplements.read(settings, facts)
        recordings = period.ended_in(read_traces(paths, warn)) if period else list(read_traces(paths, warn))
        conversations = tuple(_conversations(recordings, supplements, experiment, given, warn))
        if not conversations:
            raise InputError(
                "No conversation has a user message to replay. For usage without text, run `cachebench audit`."
            )
        found = {fact.id for one in conversations for fact in one.replay.workload.facts}
        if unseen := [value for value in supplements.facts if value not in found]:
            raise InputError(f"The fact {unseen[0]!r} is in no prompt of these conversations: check its spelling.")
        source = TraceSource(conversations, tuple(supplements.facts))
        chosen = _open_settings(source, experiment, given)
        filled = Experiment.parse(experiment.model_dump() | chosen)
        for warning in _warnings(source, filled, given):
            warn(warning)
        options = {"provider": experiment.provider if "provider" in given else None}
        options |= {name: getattr(settings, name) for name in ("instructions_file", "tools_file")}
        command = ("trace", *paths, *(f"--fact={fact}" for fact in supplements.facts))
        command += tuple(f"{flag(name)}={value}" for name, value in options.items() if value)
        command += ("--turn-gap=0",) if "turn_gap" in given and not experiment.turn_gap else ()
        origin = Origin(command=command, findings=tuple(_mistakes(recordings, experiment)))
        return cls(source, filled, tuple(_choices(source, filled, given)), frozenset(chosen), origin)

    def plan(self, experiment: Experiment, run_id: str, *, offline: bool = False) -> CellPlan:
        """Plan one cell, in which each conversation is billed as its own model would."""
        cell = plan_cell(
            experiment, run_id, source=self.source, offline=offline, origin=self.origin, chosen=self.chosen
        )

        @cache
        def setup_on(provider: str, one_hour: bool) -> Setup:
            own = {"provider": provider, "cache_lifetime": "1h" if one_hour else experiment.cache_lifetime}
            return set_up(experiment.model_copy(update=own), self.source, run_id, offline=True)

        models = {}
        for seed, conversation in enumerate(self.source.conversations, 1):
            setup, replay = setup_on(conversation.provider, conversation.one_hour_cache), conversation.replay
            assert setup.agent.simulator is not None
            rules = setup.agent.simulator.cache.model_copy(update={"bills_writes": conversation.bills_writes})
            profile = setup.agent.simulator.model_copy(update={"token_scale": replay.token_scale, "cache": rules})
            prices = setup.prices.model_copy(update={"summarizer": cell.setup.prices.summarizer})
            target = replace(setup.agent, simulator=profile)
            models[seed] = SeedModel(
                target,
                prices,
                replay.token_scale,
                replay.prefix_tokens,
                conversation.bill(prices.agent),
                conversation.unreplayed,
                conversation.marks_opening,
            )
        return replace(cell, setup=replace(cell.setup, seed_models=models))


def _conversations(
    recordings: Sequence[Trace], supplements: Supplements, experiment: Experiment, given: Collection[str], warn: Warn
) -> Iterator[Conversation]:
    incomplete, empty, remarks = [], [], dict[str, Counter[str]]()
    for trace in recordings:
        supplements.complete(trace)
        conversation = conversation_of(trace, supplements.facts, experiment, given)
        if conversation is None:
            empty.append(trace.name)
            continue
        if not conversation.replay.sized_to_usage and (missing := _missing_from(trace)):
            incomplete.append((trace.name, missing))
        for remark, number in (+trace.remarks).items():
            remarks.setdefault(remark, Counter())[trace.name] += number
        yield conversation
    if empty:
        warn(f"{_some_of(empty)}: left out, since there is no call to replay.")
    for remark, numbers in remarks.items():
        warn(f"{_some_of(list(numbers))}: {remark} ({numbers.total()}).")
    if incomplete:
        parts = dict(part for _, missing in incomplete for part in missing.items())
        warn(
            f"{_some_of([name for name, _ in incomplete])}: there is no usage and no {' or '.join(parts)}, so prompts "
            f"are smaller than those that were really sent. Supply them with {' and '.join(parts.values())}."
        )


def _mistakes(recordings: Sequence[Trace], experiment: Experiment) -> Iterator[dict[str, object]]:
    """Yield what breaks the cache under every strategy. Mending that comes before choosing one."""
    for finding in findings_in(recordings, experiment):
        if finding.mistake and finding.share_pct >= _LEAST_MISTAKE_PCT:
            figures = {name: getattr(finding, name) for name in ("kind", "where", "calls", "lost_usd", "fix")}
            yield figures | {"text": mask(str(finding))}


def _missing_from(trace: Trace) -> dict[str, str]:
    """Map what the trace lacks to the flag that supplies it."""
    missing = {} if trace.instructions else {"instructions": "--instructions-file"}
    calls_tools = any(message.calls for message in trace.messages)
    return missing | ({"tool schemas": "--tools-file"} if calls_tools and not trace.tools else {})


def _open_settings(source: TraceSource, experiment: Experiment, given: Collection[str]) -> dict[str, object]:
    window = experiment.context_window if "context_window" in given else source.model_window()
    reserve = experiment.max_output_tokens if "max_output_tokens" in given else source.suggested_reserve(window)
    budget = experiment.budget
    # In a window that holds the conversations, most strategies would never act, and show nothing of what it saves.
    if not {"budget", "context_window"} & set(given) and source.suggested_budget() < window - reserve:
        budget = source.suggested_budget()
    chosen = {
        "provider": Counter(one.provider for one in source.conversations).most_common(1)[0][0],
        "context_window": window,
        "budget": budget,
        "max_output_tokens": reserve,
        "record_target_tokens": min(
            experiment.only(RecordOptions).record_target_tokens, max(source.room(budget or window) // 16, 1)
        ),
    }
    if all(one.one_hour_cache for one in source.conversations):
        chosen["cache_lifetime"] = "1h"
    seeds = {"repeats": len(source.conversations), "seed_offset": 0}
    return {name: value for name, value in chosen.items() if name not in given} | seeds


def _choices(source: TraceSource, experiment: Experiment, given: Collection[str]) -> Iterator[str]:
    conversations = source.conversations
    if "context_window" not in given:
        is_known = experiment.context_window in {one.window for one in conversations}
        whose = "Using the model's" if is_known else "The model's window is not known, so assuming a"
        yield f"{whose} context window of {experiment.context_window:,} tokens (--context-window)."
    if experiment.budget and "budget" not in given:
        yield f"Trying a budget of {experiment.budget:,} tokens, which a typical conversation outgrows (--budget)."
    elif not experiment.budget and "max_output_tokens" not in given:
        yield f"Keeping {experiment.max_output_tokens:,} tokens for the reply (--max-output-tokens)."
    if own := sorted({one.provider for one in conversations if one.provider == f"{SIM}:{one.recorded.name}"}):
        which = "model" if len(own) == 1 else "models"
        yield f"Using the cache rules and prices of the recorded {which}, {', '.join(own):.300} (--provider)."
    if hourly := sum(one.one_hour_cache for one in conversations):
        yield f"Using the one-hour cache for {counted(hourly, 'conversation')}, as recorded (--cache-lifetime)."
    if sized := sum(one.replay.sized_to_usage for one in conversations):
        yield f"Sizing {counted(sized, 'conversation')} to the recorded usage, with the prefix that the log leaves out."
    if not all(one.marks_opening for one in conversations):
        yield "The recorded agent has no cache breakpoint after its instructions. Every strategy ships with one."
    if "turn_gap" in given and any(call.time is not None for one in conversations for call in one.replay.calls):
        yield f"--turn-gap replaces the recorded times: {experiment.turn_gap:g} s pass before each turn."


def _warnings(source: TraceSource, experiment: Experiment, given: Collection[str]) -> Iterator[str]:
    unknown = {one.recorded.name or "" for one in source.conversations if one.provider == SIM} - {""}
    if unknown and "provider" not in given:
        yield (
            f"The recordings name {', '.join(sorted(unknown)):.200}, whose cache rules or prices are unknown, so those "
            f"of {parse_target(SIM).model} stand in: give --provider sim:MODEL, or --sim-cache and the price flags."
        )
    if crowded := [one.name for one in source.replays if one.prefix_tokens >= experiment.input_budget]:
        limit = "budget" if experiment.input_budget == experiment.budget else "context_window"
        yield (
            f"{_some_of(crowded)}: the instructions and tool schemas alone fill the {limit.removeprefix('context_')}, "
            f"so no strategy can keep to it. They take up to {max(one.prefix_tokens for one in source.replays):,} "
            f"tokens: raise {flag(limit)}."
        )


def _some_of(names: Sequence[str]) -> str:
    more = len(names) - _NAMES_SHOWN
    return ", ".join(names[:_NAMES_SHOWN]) + (f" and {more} more" if more > 0 else "")
