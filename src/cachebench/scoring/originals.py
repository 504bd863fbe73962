"""A workload's texts as they were before any strategy touched them."""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

from cachebench.scoring.index import Index
from cachebench.scoring.text import plain
from cachebench.scoring.words import FIELD, FUNCTION_WORDS, TOKEN, stem_of, stems_in
from cachebench.workloads.model import Step, Workload
from cachebench_agent.conversation import Message, ToolCall

_FEWEST_PAIRS = 3
_KNOWN_SHARE = 0.75
_ORDERED_SHARE = 0.75
_LEAD_OVER_CHANCE = 0.15
_AFTER_KEY = re.compile(r"""["']?[:=]""")


class Original(NamedTuple):
    """`call` is set for a tool call and for its result. `lead_in` is the call or the reply that the text answers."""

    text: str
    call: ToolCall | None = None
    lead_in: str = ""


def call_text(call: ToolCall) -> str:
    return f"{call.name}({call.arguments})"


class Originals:
    def __init__(self, workload: Workload) -> None:
        self.texts = [original for original in _originals(workload) if original.text]
        self.calls: defaultdict[str, set[str]] = defaultdict(set)
        for original in self.texts:
            if original.call:
                self.calls[original.call.name].add(original.call.arguments)
        self._quoted: dict[str, bool] = {}

    @cached_property
    def fields(self) -> dict[str, set[str]]:
        """Each key with the values that it has anywhere, in lower case."""
        fields: defaultdict[str, set[str]] = defaultdict(set)
        for text in self._distinct:
            for key, value in FIELD.findall(text):
                fields[key.lower()].add(value.lower())
        return dict(fields)

    def has_word(self, stem: str) -> bool:
        return stem in self._language[0]

    def has_text(self, text: str) -> bool:
        """Whether some original has `text`, but for its spacing."""
        if text not in self._quoted:
            self._quoted[text] = any(self._index.counts(" ".join(text.split())))
        return self._quoted[text]

    def is_jumbled(self, text: str) -> bool:
        """Whether `text` is the conversation's own words in an order that is not theirs.

        Language repeats known pairs of words forwards far more than backwards, even in a paraphrase.
        Sorted or shuffled words do so equally both ways.
        """
        vocabulary, known_pairs = self._language
        tokens = [token for token in TOKEN.finditer(text) if token[0].lower() not in FUNCTION_WORDS]
        words = [stem for stem, is_plain in (stem_of(token[0]) for token in tokens) if is_plain]
        if sum(word in vocabulary for word in words) < _KNOWN_SHARE * len(words):
            return False
        pairs = forwards = backwards = 0
        for left, right in pairwise(tokens):
            (first, first_is_plain), (second, second_is_plain) = stem_of(left[0]), stem_of(right[0])
            gap = text[left.end() : right.start()]
            # Only some pairs can show a shuffle: a JSON key and its value, or two ordinary words with a separator.
            # Joined words stay together in a shuffle, and ids in a list have no natural order.
            can_tell = gap.startswith('": ') or (first_is_plain and second_is_plain and _divides(gap))
            if can_tell and first != second and first in vocabulary and second in vocabulary:
                is_forwards = hash((first, second)) in known_pairs
                # A value followed by the next key is skipped if that order is new, since fields may be reordered.
                if is_forwards or gap.startswith('": ') or not _AFTER_KEY.match(text, right.end()):
                    pairs += 1
                    forwards += is_forwards
                    backwards += hash((second, first)) in known_pairs
        is_ordered = forwards >= _ORDERED_SHARE * pairs or forwards - backwards >= _LEAD_OVER_CHANCE * pairs
        return pairs >= _FEWEST_PAIRS and not is_ordered

    @cached_property
    def _distinct(self) -> list[str]:
        return [plain(text) for text in dict.fromkeys(original.text for original in self.texts)]

    @cached_property
    def _index(self) -> Index:
        return Index(dict.fromkeys(original.text for original in self.texts))

    @cached_property
    def _language(self) -> tuple[set[str], set[int]]:
        """Every stem, and every pair of stems that are neighbours or one apart."""
        vocabulary, pairs = set[str](), set[int]()
        for stems in map(stems_in, self._distinct):
            vocabulary.update(stems)
            pairs.update(map(hash, pairwise(stems)), map(hash, zip(stems, stems[2:], strict=False)))
        return vocabulary, pairs


def _divides(gap: str) -> bool:
    return gap in (",", "|", ";") or any(map(str.isspace, gap))


def history_of(workload: Workload) -> Iterator[tuple[Message, Step | None]]:
    """Yield each message of the conversation in order. A reply whose request is sent comes with its step."""
    for turn in workload.turns:
        yield from ((message, None) for message in turn.messages)
        for step in turn.script:
            yield step.reply, None if step.billing == "none" else step
            yield from ((result, None) for result in step.messages[1:])


def _originals(workload: Workload) -> Iterator[Original]:
    calls: dict[str, ToolCall] = {}
    last_reply = ""
    for message, _ in history_of(workload):
        call = calls.get(message.answers_call) if message.role == "tool" else None
        yield Original(message.text, call, call_text(call) if call else last_reply)
        yield from (Original(call_text(call), call) for call in message.calls)
        calls.update((call.id, call) for call in message.calls)
        last_reply = message.text if message.role == "assistant" else ""
    # The model chooses the id of a lookup's call, so it is left empty here.
    yield from (Original(each.result, ToolCall("", each.tool, "{}"), each.tool) for each in workload.lookups)
