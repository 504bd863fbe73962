"""The sizes of a scripted workload's prompts, if nothing compacts them."""

from collections.abc import Iterator

from cachebench.prompts.prompt import Prompt
from cachebench.prompts.tokens import Tokenizer
from cachebench.workloads.model import Step, Workload
from cachebench_agent.conversation import Message


def billed_steps(workload: Workload) -> Iterator[Step]:
    return (step for turn in workload.turns for step in turn.script if step.billing != "none")


def fixed_tokens(workload: Workload, tokenizer: Tokenizer, step: Step | None = None) -> int:
    """Count the instructions and tool schemas that open every prompt, or those of one `step`."""
    instructions = workload.instructions if step is None or step.instructions is None else step.instructions
    tools = workload.tools if step is None or step.tools is None else step.tools
    return Prompt(tools, (Message("system", instructions),) if instructions else ()).tokens(tokenizer)


def prompt_sizes(workload: Workload, tokenizer: Tokenizer) -> Iterator[int]:
    """Yield the tokens in the prompt of each billed step."""
    usual, history = fixed_tokens(workload, tokenizer), 0
    for turn in workload.turns:
        history += Prompt((), turn.messages).tokens(tokenizer)
        for step in turn.script:
            if step.has_own_prefix:
                yield fixed_tokens(workload, tokenizer, step) + history
            elif step.billing != "none":
                yield usual + history
            results = (Message("tool", text) for text in step.results)
            history += Prompt((), (step.reply, *results)).tokens(tokenizer)
