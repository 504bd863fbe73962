"""Make a workload of one trace, sized to what was really billed."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from cachebench.prompts.tokens import Tokenizer
from cachebench.scoring.mining import with_needs
from cachebench.secrets import mask
from cachebench.traces.calibration import billed_outputs, calibrate
from cachebench.traces.model import Trace, TraceCall
from cachebench.traces.playback import play_back
from cachebench.workloads.filler import Writer
from cachebench.workloads.model import Step, Workload
from cachebench.workloads.script_sizes import billed_steps, fixed_tokens, prompt_sizes

# Both tokenizers count this as one token, and it holds no fact.
_PADDING = " pad"
_RECOUNTED = "replies billed by their text, since the log undercounts them, so that a replay costs more than an audit"


@dataclass(frozen=True)
class Replay:
    """Sizes are in billed tokens. `calls` are the recorded calls that are replayed.

    `prefix_tokens` are the instructions and tool schemas, of which the log left out `hidden_tokens`.
    """

    name: str
    workload: Workload
    calls: tuple[TraceCall, ...]
    sized_to_usage: bool
    token_scale: float
    hidden_tokens: int
    prefix_tokens: int
    peak_tokens: int
    longest_reply_tokens: int

    @property
    def warm_tokens(self) -> int:
        """The part of the prefix that other conversations had already put in the cache."""
        return min(self.calls[0].cached or 0, self.prefix_tokens) if self.sized_to_usage else 0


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
    outputs = billed_outputs(playback.calls, replies) if calibration else [None] * len(replies)
    recounted = (call.output is not None and ours is None for call, ours in zip(playback.calls, outputs, strict=True))
    trace.remarks[_RECOUNTED] += sum(recounted) if calibration else 0
    # All the steps without a prefix of their own have the same one, so it is counted once.
    distinct = {id(step) if step.has_own_prefix else None: step for step in billed_steps(visible)}
    prefix = max(fixed_tokens(visible, tokenizer, step) for step in distinct.values())
    return Replay(
        name=trace.name,
        workload=_as_billed(visible, _PADDING * hidden, iter(outputs), recorded_times),
        calls=playback.calls,
        sized_to_usage=calibration is not None,
        token_scale=scale,
        hidden_tokens=round(scale * hidden),
        prefix_tokens=round(scale * (hidden + prefix)),
        peak_tokens=round(scale * (hidden + max(prompts))),
        longest_reply_tokens=max(replies),
    )


def _as_billed(workload: Workload, hidden: str, outputs: Iterator[int | None], recorded_times: bool) -> Workload:
    def padded(instructions: str) -> str:
        return f"{hidden}\n{instructions}".strip() if hidden else instructions

    def billed(step: Step) -> Step:
        if step.billing == "none":
            return step
        instructions = None if step.instructions is None else padded(step.instructions)
        gap = step.gap if recorded_times else None
        return replace(step, instructions=instructions, output_tokens=next(outputs), gap=gap)

    turns = tuple(replace(turn, script=tuple(map(billed, turn.script))) for turn in workload.turns)
    return replace(workload, instructions=padded(workload.instructions), turns=turns)
