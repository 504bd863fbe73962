"""Make a workload of one trace, sized to what was really billed."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from cachebench.prompts.tokens import Tokenizer
from cachebench.scoring.mining import with_needs
from cachebench.secrets import mask
from cachebench.traces.calibration import calibrate, undercounts_output
from cachebench.traces.model import Trace, TraceCall
from cachebench.traces.playback import play_back
from cachebench.workloads.filler import Writer
from cachebench.workloads.model import Step, Workload
from cachebench.workloads.script_sizes import billed_steps, fixed_tokens, prompt_sizes

# Both tokenizers count this as one token, and it holds no fact.
_PADDING = " pad"
_UNDERCOUNTED = "replies whose tokens the log undercounts, so that the real bill and every row are higher than shown"


@dataclass(frozen=True)
class Replay:
    """Sizes are in billed tokens. `calls` are the recorded calls that are replayed, and `unreplayed` the others.

    `prefix_tokens` are the instructions and tool schemas, of which the log left out `hidden_tokens`.
    """

    name: str
    workload: Workload
    calls: tuple[TraceCall, ...]
    unreplayed: tuple[TraceCall, ...]
    sized_to_usage: bool
    token_scale: float
    hidden_tokens: int
    prefix_tokens: int
    peak_tokens: int
    longest_reply_tokens: int

    @property
    def has_bill(self) -> bool:
        """Whether the log says what its calls cost: it has their usage, with cache reads."""
        return self.sized_to_usage and any(call.cached is not None for call in self.calls)

    def with_steps(self, **fields: Iterable[Any]) -> Self:
        """Set fields of the billed steps. Each keyword has a value for each of them."""
        return replace(self, workload=_with_steps(self.workload, **fields))


def replay_of(
    trace: Trace,
    own_facts: Sequence[str],
    tokenizer: Tokenizer,
    *,
    usual_scale: float,
    reply_tokens: int,
    recorded_times: bool,
) -> Replay | None:
    """Return None if there is no call to replay. `usual_scale` serves where the trace has no usage."""
    playback = play_back(trace, Writer("stand-in replies", tokenizer), reply_tokens)
    if not playback.turns:
        return None
    script = Workload(trace.instructions or "", playback.turns, (), tools=playback.tools)
    visible = with_needs(script, own_facts, mask=mask)
    prompts = list(prompt_sizes(visible, tokenizer))
    calibration = calibrate(playback.calls, prompts)
    if calibration is None and any(call.input for call in playback.calls):
        trace.remarks["calls whose usage was ignored, since it is far below the size of their text"] += len(prompts)
    scale, hidden = (calibration.scale, calibration.hidden_tokens) if calibration else (usual_scale, 0)
    replies = [round(scale * tokenizer.count_tokens(step.reply.rendered())) for step in billed_steps(visible)]
    if calibration and undercounts_output(playback.calls, replies):
        trace.remarks[_UNDERCOUNTED] += len(replies)
    # All the steps without a prefix of their own have the same one, so it is counted once.
    distinct = {id(step) if step.has_own_prefix else None: step for step in billed_steps(visible)}
    prefix = max(fixed_tokens(visible, tokenizer, step) for step in distinct.values())
    steps, padding, replayed = list(billed_steps(visible)), _PADDING * hidden, set(map(id, playback.calls))
    as_billed = _with_steps(
        replace(visible, instructions=_padded(visible.instructions, padding)),
        instructions=(None if step.instructions is None else _padded(step.instructions, padding) for step in steps),
        output_tokens=(call.output if calibration else None for call in playback.calls),
        gap=(step.gap if recorded_times else None for step in steps),
    )
    return Replay(
        name=trace.name,
        workload=as_billed,
        calls=playback.calls,
        unreplayed=tuple(call for call in trace.calls if calibration and call.input and id(call) not in replayed),
        sized_to_usage=calibration is not None,
        token_scale=scale,
        hidden_tokens=round(scale * hidden),
        prefix_tokens=round(scale * (hidden + prefix)),
        peak_tokens=round(scale * (hidden + max(prompts))),
        longest_reply_tokens=max(replies),
    )


def _padded(instructions: str, hidden: str) -> str:
    return f"{hidden}\n{instructions}".strip() if hidden else instructions


def _with_steps(workload: Workload, **fields: Iterable[Any]) -> Workload:
    values = zip(*fields.values(), strict=True)

    def changed(step: Step) -> Step:
        return step if step.billing == "none" else replace(step, **dict(zip(fields, next(values), strict=True)))

    turns = tuple(replace(turn, script=tuple(map(changed, turn.script))) for turn in workload.turns)
    return replace(workload, turns=turns)
