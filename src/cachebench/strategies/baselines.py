"""Four simple ways to remember, as yardsticks for the memory workload.

Printed code imports these names from this module, so they must stay here.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from agent_framework import EXCLUDED_KEY, Message, TokenizerProtocol

LABELS_KEY = "cachebench_labels"

type Remember = Callable[[list[Message]], Iterable[str]]

_NOTES_ID = "baseline_notes"
_HEADING = "Notes on earlier turns:"
_SENTENCE = re.compile(r"[^.!?\n]+[.!?]")
_CUE = re.compile(r"\b(remember|for the record|correction|always|never|from now on|forget)\b", re.IGNORECASE)


@dataclass
class RecentTurns:
    """Keeps the newest whole turns within `budget` tokens, of which `quota` go to notes on the rest."""

    budget: int
    tokenizer: TokenizerProtocol
    quota: int = 0
    remember: Remember | None = None

    async def __call__(self, messages: list[Message]) -> bool:
        messages[:] = [message for message in messages if message.message_id != _NOTES_ID]
        first_kept = self._first_kept(messages)
        for message in messages[:first_kept]:
            if message.role != "system":
                message.additional_properties[EXCLUDED_KEY] = True
        if first_kept and self.remember and (notes := self._within_quota(self.remember(messages[:first_kept]))):
            messages.insert(first_kept, Message("assistant", ["\n".join([_HEADING, *notes])], message_id=_NOTES_ID))
        return first_kept > 0

    def _first_kept(self, messages: list[Message]) -> int:
        room, first_kept = self.budget - self.quota, None
        for index in reversed(range(len(messages))):
            message = messages[index]
            room -= sum(self.tokenizer.count_tokens(part.text or str(part.result or "")) for part in message.contents)
            if first_kept is not None and (room < 0 or message.additional_properties.get(EXCLUDED_KEY)):
                return first_kept
            if message.role == "user":
                first_kept = index
        return 0

    def _within_quota(self, sentences: Iterable[str]) -> list[str]:
        """Once the quota is full, the oldest notes go."""
        room, kept = self.quota, list[str]()
        for sentence in reversed(list(sentences)):
            note = f"user: {sentence}"
            if (room := room - self.tokenizer.count_tokens(note)) < 0:
                break
            kept.insert(0, note)
        return kept


def cue_word_notes(dropped: list[Message]) -> Iterator[str]:
    said = (message.text for message in dropped if message.role == "user")
    return (sentence.strip() for text in said for sentence in _SENTENCE.findall(text) if _CUE.search(sentence))


def every_labelled_fact(dropped: list[Message]) -> Iterator[str]:
    return (label["sentence"] for label in _labels(dropped) if label["action"] == "set")


def current_labelled_facts(dropped: list[Message]) -> Iterable[str]:
    current: dict[str, str] = {}
    for label in _labels(dropped):
        current.pop(label["key"], None)
        if label["action"] == "set":
            current[label["key"]] = label["sentence"]
    return current.values()


def _labels(messages: list[Message]) -> Iterator[dict[str, str]]:
    return (label for message in messages for label in message.additional_properties.get(LABELS_KEY, ()))
