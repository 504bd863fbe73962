"""A break is one way in which a prompt fails to begin with the prompt before it."""

from typing import Literal, NamedTuple

from cachebench.prompts.prefix import shared_length
from cachebench.secrets import mask

type Kind = Literal[
    "instructions",
    "tools",
    "tool_order",
    "transient_message",
    "history_edit",
    "cache_off",
    "expiry",
    "model_switch",
    "compaction",
    "unexplained",
]

_QUOTE_LENGTH = 90
_QUOTED_BEFORE_THE_CHANGE = 45


class Place(NamedTuple):
    """What a finding is about. Breaks with the same place are one finding, in whichever conversation they are."""

    kind: Kind
    where: str


class Quote(NamedTuple):
    """Text from a prompt. `whole` is what it was taken from, if it is only a part."""

    text: str = ""
    whole: str = ""

    def masked(self) -> str:
        # One line of a private key does not look like a secret without the lines around it.
        text = mask(self.text)
        return text if not self.whole or text in mask(self.whole) else "[masked]"


class Break(NamedTuple):
    place: Place
    diagnosis: str
    """The key of its wording in `diagnoses.DIAGNOSES`."""
    before: Quote = Quote()
    after: Quote = Quote()
    offset: int = 0
    """How many characters of the prompt come before the change."""
    carried: float = 0
    """How many more characters this prompt and the later ones would hold after the fix."""
    message: int | None = None
    """The place in `Trace.messages` of the first message that changed. None for the tools and instructions."""
    states: tuple[int, int] = (0, 0)
    """For the tools and instructions, a hash of the part before and after. A prompt may go back to an earlier one."""

    def quotes(self) -> tuple[str, str]:
        """Return the text before and after, without secrets, and cut to the part around the first difference."""
        before, after = self.before.masked(), self.after.masked()
        start = max(shared_length(before, after) - _QUOTED_BEFORE_THE_CHANGE, 0)
        start = 0 if before == after or max(len(before), len(after)) <= _QUOTE_LENGTH else start
        return _clipped(before, start), _clipped(after, start)


def _clipped(text: str, start: int) -> str:
    end = start + _QUOTE_LENGTH
    return "..." * bool(start) + text[start:end] + "..." * (len(text) > end)
