"""Check that the model is sent its instructions, the current request, and the results that it has not read."""

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import Literal

from cachebench.prompts.tokens import memo_key
from cachebench.records.schema import LiveTurnPart
from cachebench.scoring.text import UNSPACED, folded
from cachebench_agent.conversation import Message

type Fate = Literal["whole", "clipped", "lost"]

# What a person wrote must arrive as good as word for word. A result may lose its boilerplate, or change its layout.
_REQUEST_PAIRS = 0.97
_RESULT_WORDS = 0.9
_RESULT_PAIRS = 0.45
_RESULT_ORDER = 0.85
# A shortened result is allowed only if it keeps this many words in their order, or a quarter of a short result.
_CLIP_WORDS = 60
_SHORTEST_CLIPPED = 80
_RUN = 4
# How many messages a strategy may put among or after the unread ones.
_ADDED_MESSAGES = 3
_WORD = re.compile(rf"[^\W_{UNSPACED}]+|[{UNSPACED}]")
_CLIP_MARK = re.compile(
    r"\.\.\.|truncat|\bclip|omit|elid|\bcut\b|\bsnip|trimm|shorten|remov|dropp|skipp|hidden|not shown|\bmore\b|showing"
)


class LiveTurn:
    """`counters` says in how many prompts each part was lost, and how many results and messages were changed."""

    def __init__(self) -> None:
        self.counters: Counter[str] = Counter()
        self._instructions: list[str] = []
        self._request = ""
        self._unread: list[Message] = []
        self._last_prompt: Sequence[Message] = ()
        self._has_begun = False
        self._fates: dict[tuple[object, ...], bool] = {}

    def begin(self, request: str, messages: Iterable[Message]) -> None:
        """Start a turn. System messages count as instructions if they open the conversation."""
        self._request = request
        for message in messages:
            if message.role == "system" and not self._has_begun:
                self._instructions.append(message.text)
            self._unread.append(message)
        self._has_begun = True

    def arrive(self, message: Message) -> None:
        self._unread.append(message)

    def mark_read(self) -> None:
        self._unread = []

    def check(self, messages: Sequence[Message], instructions: str | None) -> tuple[LiveTurnPart, ...]:
        """Return the parts that a prompt lacks, which should hold `instructions` too. After it, nothing is unread."""
        unread, self._unread = self._unread, []
        already_sent, self._last_prompt = self._last_prompt, messages
        newest = messages[-len(unread) - _ADDED_MESSAGES :]
        changed = [message for message in unread if not _is_unchanged(message, messages, newest)]
        self.counters["changed_on_arrival"] += len(changed)
        # History that came with the turn, up to its last reply, was read when it was recorded.
        last_reply = max((index for index, message in enumerate(unread) if message.role == "assistant"), default=-1)
        waiting = [message for message in unread[last_reply + 1 :] if message in changed]
        fixed = [instructions or "", *self._instructions, *(m.text for m in waiting if m.role == "system")]
        asked = [self._request, *(message.text for message in waiting if message.role == "user")]
        has_request = all(self._holds(text, messages[::-1]) for text in asked)
        rewritten = [sent for sent in reversed(newest) if sent not in already_sent] if waiting else []
        fates = [_fate_of_result(message, messages, rewritten) for message in waiting if message.role == "tool"]
        lost: dict[LiveTurnPart, int] = {
            "instructions": not all(self._holds(text, messages) for text in fixed),
            "request": not has_request or _is_extended(self._request, messages),
            "unread_result": fates.count("lost"),
        }
        for part, count in lost.items():
            self.counters[f"{part}_lost"] += count
        self.counters["results_clipped"] += fates.count("clipped")
        return tuple(part for part, count in lost.items() if count)

    def _holds(self, text: str, messages: Sequence[Message]) -> bool:
        if not text or any(message.role != "tool" and text in message.text for message in messages):
            return True
        return any(self._is_restated(text, message.text) for message in messages if 2 * len(message.text) >= len(text))

    def _is_restated(self, text: str, other: str) -> bool:
        key = (memo_key(text), memo_key(other))
        if key not in self._fates:
            self._fates[key] = _is_word_for_word(text, other)
        return self._fates[key]


def _is_unchanged(message: Message, messages: Sequence[Message], newest: Sequence[Message]) -> bool:
    """A system message only has to end as it did, since a trial puts its salt before the first one."""
    if message.role == "system":
        return any(sent.role == "system" and sent.text.endswith(message.text) for sent in messages)
    if not (message.text or message.calls):
        return True
    return any(sent[:3] == message[:3] for sent in newest if message.role != "tool" or _may_answer(sent, message))


def _is_extended(request: str, messages: Sequence[Message]) -> bool:
    """Whether words were appended to the request. They would read as the user's own, and could countermand it."""
    last = next((sent.text for sent in reversed(messages) if sent.role == "user"), "")
    return bool(request) and last.startswith(request) and bool(_words(last[len(request) :]))


def _is_word_for_word(text: str, other: str) -> bool:
    words = _words(other)
    if not (own := _words(text)):
        return "".join(text.split()) in "".join(other.split())
    pairs = set(_pairs_within_lines(text))
    return set(own) <= set(words) and len(pairs.intersection(pairwise(words))) >= _REQUEST_PAIRS * len(pairs)


def _may_answer(sent: Message, result: Message) -> bool:
    """Whether `sent` can be `result`. A lookup's result has no id here, since the model chooses that of its call."""
    return sent.role == "tool" and result.answers_call in ("", sent.answers_call)


def _fate_of_result(result: Message, messages: Sequence[Message], new: Sequence[Message]) -> Fate:
    """A result may be wrapped, moved into another message, or replaced by a pointer to an earlier copy."""
    if any(result.text in sent.text for sent in reversed(messages)):
        return "whole"
    best: Fate = "lost"
    for sent in sorted(new, key=lambda sent: not _may_answer(sent, result)):
        if (fate := _fate(result.text, sent.text)) == "whole" or (fate == "clipped" and _may_answer(sent, result)):
            return fate
        best = fate if fate == "clipped" else best
    return best


def _fate(result: str, sent: str) -> Fate:
    was, now = _words(result), _words(sent)
    if not was:
        return "whole"
    distinct = set(was)
    is_marked = Counter(_CLIP_MARK.findall(folded(sent))) - Counter(_CLIP_MARK.findall(folded(result)))
    if len(distinct.intersection(now)) >= _RESULT_WORDS * len(distinct) and _is_in_order(was, now):
        return "clipped" if is_marked and len(now) < len(was) else "whole"
    runs = set(_runs(was))
    in_runs = {index + offset for index, run in enumerate(_runs(now)) if run in runs for offset in range(_RUN)}
    is_readable = len(was) >= _SHORTEST_CLIPPED and len(in_runs) >= min(_CLIP_WORDS, len(was) // 4)
    return "clipped" if is_marked and is_readable else "lost"


def _is_in_order(was: list[str], now: list[str]) -> bool:
    """Either neighbours are still neighbours, or, as when records become a table, words first appear in order."""
    pairs, own = set(pairwise(was)), set(was)
    kept = [word for word in now if word in own]
    if not pairs or sum(pair in pairs for pair in pairwise(kept)) >= _RESULT_PAIRS * max(len(kept) - 1, 1):
        return True
    rank = {word: index for index, word in enumerate(dict.fromkeys(was))}
    rising: list[int] = []
    for word in (first_seen := dict.fromkeys(kept)):
        position = bisect_left(rising, rank[word])
        rising[position : position + 1] = [rank[word]]
    return len(rising) >= _RESULT_ORDER * len(first_seen)


def _words(text: str) -> list[str]:
    return _WORD.findall(folded(text))


def _pairs_within_lines(text: str) -> Iterator[tuple[str, str]]:
    return (pair for line in folded(text).split("\n") for pair in pairwise(_WORD.findall(line)))


def _runs(words: list[str]) -> Iterator[tuple[str, ...]]:
    return zip(*(words[offset:] for offset in range(_RUN)), strict=False)
