"""Truncation in rare, deep cuts, as a compaction strategy for Agent Framework."""

from collections import defaultdict

from agent_framework import (
    EXCLUDE_REASON_KEY,
    EXCLUDED_KEY,
    GROUP_ANNOTATION_KEY,
    GROUP_ID_KEY,
    CharacterEstimatorTokenizer,
    Message,
    TokenizerProtocol,
    annotate_message_groups,
    included_messages,
    included_token_count,
)

from cachebench_agent.truncation import groups_to_drop


class DeepTruncation:
    """Leaves the prompt alone until it is full, and then drops much of it, so that the cache breaks seldom.

    Add it as `Agent(..., compaction_strategy=DeepTruncation(100_000))`. The agent's oldest steps go first, and the
    user's messages last. Nothing is rewritten, so a single message larger than the budget is still sent.

    Args:
        max_input_tokens: The most tokens of messages to send. Instructions and tool schemas are not counted.
        keep_share: The share of that which a cut leaves. Less is cheaper, and forgets more.
        tokenizer: Counts text in place of the framework's estimate.
    """

    def __init__(
        self, max_input_tokens: int, *, keep_share: float = 0.5, tokenizer: TokenizerProtocol | None = None
    ) -> None:
        if not max_input_tokens > 0:
            raise ValueError(f"max_input_tokens must be above zero, not {max_input_tokens}")
        if not 0 < keep_share <= 1:
            raise ValueError(f"keep_share must be above zero and at most 1, not {keep_share}")
        self.max_input_tokens = max_input_tokens
        self.keep_share = keep_share
        self.tokenizer = tokenizer or CharacterEstimatorTokenizer()

    async def __call__(self, messages: list[Message]) -> bool:
        annotate_message_groups(messages, tokenizer=self.tokenizer)
        if included_token_count(messages) <= self.max_input_tokens:
            return False
        by_id: defaultdict[str, list[Message]] = defaultdict(list)
        for message in included_messages(messages):
            by_id[message.additional_properties[GROUP_ANNOTATION_KEY][GROUP_ID_KEY]].append(message)
        groups = list(by_id.values())
        roles, sizes = [str(group[0].role) for group in groups], list(map(included_token_count, groups))
        dropped = groups_to_drop(roles, sizes, self.keep_share * self.max_input_tokens)
        for message in (message for at in dropped for message in groups[at]):
            message.additional_properties.update({EXCLUDED_KEY: True, EXCLUDE_REASON_KEY: "deep_truncation"})
        return bool(dropped)
