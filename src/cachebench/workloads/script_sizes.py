"""The prompts of a scripted workload and their sizes, if nothing compacts them."""

from collections.abc import Iterator, Sequence

from cachebench.prompts.prefix import RunningTotals
from cachebench.prompts.prompt import Prompt
from cachebench.prompts.tokens import Tokenizer
from cachebench.workloads.model import Edit, Step, Turn, Workload
from cachebench_agent.conversation import Message


def billed_steps(workload: Workload) -> Iterator[Step]:
    return (step for turn in workload.turns for step in turn.script if step.billing != "none")


def history_of(turns: Sequence[Turn]) -> list[Message]:
    """Return every message that the agent would store, in order. An `Edit` counts its place in this list."""
    return [
        message for turn in turns for part in (turn.messages, *(s.messages for s in turn.script)) for message in part
    ]


def edited(history: Sequence[Message], edits: Sequence[Edit]) -> list[Message]:
    messages = list(history)
    for edit in reversed(edits):
        messages[edit.place : edit.place + edit.replaces] = [edit.message] if edit.message else []
    return messages


def prompts_of(workload: Workload) -> Iterator[Prompt]:
    """Yield the prompt of each billed step."""
    history: list[Message] = []
    for turn in workload.turns:
        history += turn.messages
        for step in turn.script:
            if step.billing != "none":
                opening = _opening(workload, step)
                yield Prompt(opening.tools, (*opening.messages, *edited(history, step.edits)))
            history += step.messages


def fixed_tokens(workload: Workload, tokenizer: Tokenizer, step: Step | None = None) -> int:
    """Count the instructions and tool schemas that open every prompt, or those of one `step`."""
    return _opening(workload, step).tokens(tokenizer)


def prompt_sizes(workload: Workload, tokenizer: Tokenizer) -> Iterator[int]:
    """Yield the tokens in the prompt of each billed step."""
    sizes, last = RunningTotals(lambda tokens, segment: tokens + tokenizer.count_tokens(segment)), Prompt((), ())
    for prompt in prompts_of(workload):
        last = prompt.after(last)
        yield sizes.of(last.segments)[-1]


def _opening(workload: Workload, step: Step | None) -> Prompt:
    instructions = workload.instructions if step is None or step.instructions is None else step.instructions
    tools = workload.tools if step is None or step.tools is None else step.tools
    return Prompt(tools, (Message("system", instructions),) if instructions else ())
