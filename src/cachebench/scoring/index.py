"""Find the texts that have some words, without reading them all for each search."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from cachebench.scoring.passages import squeezed
from cachebench.scoring.text import plain

_WORD = re.compile(r"\w+")


class Index:
    def __init__(self, texts: Iterable[str]) -> None:
        # A strategy may join the lines of a text, so a search ignores where they break.
        self._texts = list(map(squeezed, texts))
        self.end = len(self._texts)
        self._by_word: defaultdict[str, list[int]] = defaultdict(list)
        for position, text in enumerate(self._texts):
            for word in set(_WORD.findall(text)):
                self._by_word[word].append(position)

    def candidates(self, *lines: str) -> Sequence[int]:
        """Return, in order, positions that include every text with all of `lines`: those with their rarest word.

        A word at either end of a line is not used, since it may be part of a longer word in the text.
        """
        words = (word for line in lines for word in _WORD.findall(f"_{plain(line)}_")[1:-1])
        return min((self._by_word.get(word, ()) for word in words), key=len, default=range(self.end))

    def counts(self, words: str) -> Iterator[tuple[int, int]]:
        """Yield, in order, the position of each text that has the spaced `words`, and how often it has it."""
        return ((at, count) for at in self.candidates(words) if (count := self._texts[at].count(words)))
