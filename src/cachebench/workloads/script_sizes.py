"""The sizes of a scripted workload's prompts, if nothing compacts them."""

from collections.abc import Iterator
from dataclasses import replace

from cachebench.prompts.prompt import Prompt, PromptMessage
from cachebench.prompts.tokens import Tokenizer
from cachebench.workloads.model import Step, Workload


def billed_steps(workload: Workload) -> Iterator[Step]:
    return (step for turn in workload.turns for step in turn.script if step.billing != "none")


def fixed_tokens(workload: Workload, tokenizer: Tokenizer) -> int:
    """Count the instructions and tool schemas, which open every prompt."""
    opening = (PromptMessage("system", workload.instructions),) if workload.instructions else ()
    return Prompt(workload.tools, opening).tokens(tokenizer)


def prompt_sizes(workload: Workload, tokenizer: Tokenizer) -> Iterator[int]:
    """Yield the tokens in the prompt of each billed step."""
    usual, history = fixed_tokens(workload, tokenizer), 0
    for turn in workload.turns:
        history += Prompt((), turn.messages).tokens(tokenizer)
        for step in turn.script:
            if step.instructions is not None:
                yield fixed_tokens(replace(workload, instructions=step.instructions), tokenizer) + history
            elif step.billing != "none":
                yield usual + history
            results = (PromptMessage("tool", text) for text in step.results)
            history += Prompt((), (step.reply, *results)).tokens(tokenizer)
