"""Find the messages of a history that have some words, without reading them all for each search."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from cachebench.scoring.actions import texts_of
from cachebench.scoring.passages import squeezed
from cachebench.scoring.text import plain
from cachebench_agent.conversation import Message

_WORD = re.compile(r"\w+")


class Index:
    def __init__(self, history: Sequence[Message]) -> None:
        self.end = len(history)
        # A strategy may join the lines of a text, so a search ignores where they break.
        self._texts = [squeezed("\n".join(texts_of(message))) for message in history]
        self._by_word: defaultdict[str, list[int]] = defaultdict(list)
        for position, text in enumerate(self._texts):
            for word in set(_WORD.findall(text)):
                self._by_word[word].append(position)

    def candidates(self, *lines: str) -> Sequence[int]:
        """Return, in order, positions that include every message with all of `lines`: those with their rarest word.

        A word at either end of a line is not used, since it may be part of a longer word in the message.
        """
        words = (word for line in lines for word in _WORD.findall(f"_{plain(line)}_")[1:-1])
        return min((self._by_word.get(word, ()) for word in words), key=len, default=range(self.end))

    def counts(self, words: str) -> Iterator[tuple[int, int]]:
        """Yield, in order, the position of each message that has the spaced text `words`, and how often it has it."""
        return ((at, count) for at in self.candidates(words) if (count := self._texts[at].count(words)))
