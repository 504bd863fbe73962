"""Plan a run on the user's recorded conversations."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from cachebench.analysis.breaks import conversation_calls
from cachebench.errors import InputError
from cachebench.pricing.lists import listed_rates
from cachebench.providers.routes import SIM, parse_target
from cachebench.records.reading import Warn
from cachebench.records.schema import Origin
from cachebench.reports.appendix import Appendix
from cachebench.run.plan import CellPlan, plan_cell
from cachebench.settings.experiment import CONTROL, Experiment
from cachebench.simulator.cache_rules import rules_of
from cachebench.traces.files import read_recordings
from cachebench.traces.source import TraceSource

_USAGE_ROWS_SHOWN = 20


@dataclass(frozen=True)
class Traces:
    paths: tuple[str, ...]
    facts: tuple[str, ...]
    source: TraceSource

    @classmethod
    def read(cls, paths: Sequence[str], facts: Sequence[str], experiment: Experiment, warn: Warn) -> "Traces":
        if parse_target(experiment.provider).provider != SIM:
            raise InputError("Recordings are billed by the simulator: give --provider sim:MODEL, not a real provider.")
        source = TraceSource.of(
            read_recordings(paths, warn),
            facts,
            tokenizer=experiment.tokenizer,
            reply_tokens=experiment.assumed_reply_tokens,
            warn=warn,
        )
        return cls(tuple(paths), tuple(facts), source)

    def choices(self, experiment: Experiment, given: Collection[str], say: Warn) -> dict[str, object]:
        """Choose what the user left open, and say so."""
        source, chosen = self.source, dict[str, object](repeats=len(self.source.traces), seed_offset=0)
        window = experiment.context_window if "context_window" in given else source.suggested_window()
        if "context_window" not in given:
            chosen["context_window"] = window
            say(f"Using a context window of {window:,} tokens, at which compaction fires (--context-window).")
        if "max_output_tokens" not in given:
            chosen["max_output_tokens"] = source.suggested_reserve(window)
            say(f"Keeping {chosen['max_output_tokens']:,} tokens for the reply and tool schemas (--max-output-tokens).")
        if "record_target_tokens" not in given:
            chosen["record_target_tokens"] = min(experiment.record_target_tokens, max(window // 16, 1))
        models = {trace.model.rpartition("/")[2] for trace in source.traces if trace.model}
        if not models or "provider" in given:
            return chosen
        if len(models) == 1 and rules_of(model := min(models)) and listed_rates(model, None):
            chosen["provider"] = f"{SIM}:{model}"
            say(f"Using the cache rules and prices of the recorded model, {chosen['provider']} (--provider).")
        else:
            say(
                f"Using the cache rules and prices of {parse_target(SIM).model}, though the recordings name "
                f"{', '.join(sorted(models)):.200}: to choose, give --provider sim:MODEL."
            )
        return chosen

    def plan(self, experiment: Experiment, run_id: str, *, offline: bool = False) -> CellPlan:
        facts = (f"--fact={fact}" for fact in self.facts)
        origin = Origin(command=("trace", *self.paths, *facts, "--provider", experiment.provider))
        return plan_cell(experiment, run_id, source=self.source, offline=offline, origin=origin)

    def appendices(self, plan: CellPlan, *, show_facts: bool) -> Iterator[Appendix]:
        traces = list(enumerate(self.source.traces, 1))
        rows = [
            {"conversation": f"#{seed}", "calls": len(one.usage), "peak_tokens": one.peak_tokens}
            | {"facts": len(one.workload.facts), "file": one.name}
            for seed, one in traces
        ]
        yield Appendix("conversations", "The conversations.", rows, shown=rows[:_USAGE_ROWS_SHOWN])
        if show_facts:
            mined = [
                {"conversation": f"#{seed}", "facts": ", ".join(fact.value for fact in one.workload.facts)}
                for seed, one in traces
            ]
            yield Appendix("facts", "The facts that each needed.", mined)
        usage = list(self._usage_beside_ours(plan))
        title = "Usage as recorded, beside the simulator's prediction without compaction."
        cut = f" The first {_USAGE_ROWS_SHOWN} calls; --format json has all." * (len(usage) > _USAGE_ROWS_SHOWN)
        yield Appendix("recorded_usage", title + cut, usage, shown=usage[:_USAGE_ROWS_SHOWN])

    def _usage_beside_ours(self, plan: CellPlan) -> Iterator[dict[str, object]]:
        controls = {one.seed: one for one in plan.stored(lambda _: None) if one.strategy == CONTROL and one.scores}
        for seed, record in sorted(controls.items()):
            pairs = zip(self.source.traces[seed - 1].usage, conversation_calls(record), strict=True)
            for number, (recorded, call) in enumerate(pairs, 1):
                if recorded:
                    inputs = {"recorded_input": recorded.input, "predicted_input": call.input}
                    reads = {"recorded_cached": recorded.cached, "predicted_cached": call.cached}
                    yield {"conversation": f"#{seed}", "call": number, **inputs, **reads}
