"""Write filler of a given size."""

import random
import re

from cachebench.prompts.tokens import Tokenizer, get_tokenizer
from cachebench.settings.agent import AgentSettings
from cachebench.workloads.vocabulary import SENTENCES, SLOTS

_FORMS = [re.split(r"[{}]", sentence) for sentence in SENTENCES]
_HEADING = re.split(r"[{}]", "## {paper}: the {system} in {place}, {month} {small}")
_NUMBERS = {"small": (2, 28), "large": (100, 999)}


def sizing_tokenizer(settings: AgentSettings) -> Tokenizer:
    """Count in the provider's tokens. `source_for` has put the model's scale into `settings`."""
    return get_tokenizer(settings.tokenizer, settings.token_scale or 1.0)


class Writer:
    """Writes the same text for the same seed, and never the same sentence twice."""

    def __init__(self, seed: str, tokenizer: Tokenizer) -> None:
        self._random = random.Random(seed)
        self._tokenizer = tokenizer
        self._written: set[str] = set()

    def document(self, tokens: int) -> str:
        """Return headings, paragraphs and lists that count about `tokens`, and no more."""
        blocks: list[str] = []
        remaining = tokens
        while remaining > 0:
            block = self._block(len(blocks)) + "\n\n"
            blocks.append(self._fit(block, remaining))
            remaining -= self._tokenizer.count_tokens(block)
        return self._fit("".join(blocks), tokens).rstrip()

    def paragraph(self, tokens: int) -> str:
        """Return running text that counts about `tokens`, and no more."""
        return self._fit(self.characters(tokens * 6), tokens)

    def characters(self, length: int) -> str:
        """Return running text of about `length` characters, and no more."""
        text = ""
        while len(text) <= length:
            text += self._sentence() + " "
        return _closed(text[:length])

    def _fit(self, text: str, tokens: int) -> str:
        cut = self._tokenizer.cut(text, tokens)
        return text if cut == text else _closed(cut)

    def _block(self, position: int) -> str:
        if position % 6 == 0:
            return self._fill(_HEADING)
        sentences = [self._sentence() for _ in range(self._random.randint(3, 6))]
        if self._random.random() < 0.2:
            return "\n".join(f"- {sentence}" for sentence in sentences)
        return " ".join(sentences)

    def _sentence(self) -> str:
        while (sentence := self._fill(self._random.choice(_FORMS))) in self._written:
            pass
        self._written.add(sentence)
        return sentence

    def _fill(self, form: list[str]) -> str:
        text = "".join(self._word(part) if index % 2 else part for index, part in enumerate(form))
        return text[0].upper() + text[1:]

    def _word(self, slot: str) -> str:
        if slot in _NUMBERS:
            return str(self._random.randint(*_NUMBERS[slot]))
        return self._random.choice(SLOTS[slot])


def _closed(text: str) -> str:
    """End cut text on a whole word."""
    words = text.rpartition(" ")[0].rstrip(" ,;:.(-\n")
    return f"{words}." if words else ""
