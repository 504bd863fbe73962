"""The two tokenizers, with memoised counts, and their scale to a model's own count."""

import re
from collections.abc import Callable
from functools import cache

from cachebench.errors import InputError

_MEMO_ENTRIES = 200_000

# Billed tokens for each of o200k, at the top of the range seen in real sessions: docs/reference/providers.md has the
# ranges.
# Counting too many compacts a little early, whereas counting too few overflows the window.
_TOKEN_SCALES = (
    (r"claude-(instant|[23])|(opus|sonnet|haiku)-4(?![.-][7-9]\b)", 1.4),
    (r"claude|\b(opus|sonnet|haiku|fable|mythos)\b", 2.0),
    (r"gemini", 1.3),
)


def usual_token_scale(model: str) -> float:
    """Return how many tokens `model` may count for each of ours, or 1 if its name does not tell."""
    return next((scale for pattern, scale in _TOKEN_SCALES if re.search(pattern, model.lower())), 1.0)


def memo_key(text: str) -> tuple[int, int]:
    """Stand in for `text`, so that a memo keeps no conversation alive."""
    return len(text), hash(text)


class Tokenizer:
    """Counts tokens, and remembers the counts: strategies recount the history on every call."""

    def __init__(self, count: Callable[[str], int]) -> None:
        self._count = count
        self._memo: dict[tuple[int, int], int] = {}

    def count_tokens(self, text: str) -> int:
        key = memo_key(text)
        tokens = self._memo.get(key)
        if tokens is None:
            if len(self._memo) >= _MEMO_ENTRIES:
                self._memo.clear()
            tokens = self._memo[key] = self._count(text)
        return tokens

    def cut(self, text: str, tokens: int) -> str:
        """Return the longest start of `text` that counts at most `tokens`."""
        if self.count_tokens(text) <= tokens:
            return text
        fits, too_long = 0, len(text)
        while too_long - fits > 1:
            middle = (fits + too_long) // 2
            if self._count(text[:middle]) <= tokens:
                fits = middle
            else:
                too_long = middle
        return text[:fits]


@cache
def get_tokenizer(name: str, scale: float = 1.0) -> Tokenizer:
    """Return this process's `estimator` or `tiktoken` tokenizer, with its counts multiplied by `scale`."""
    if scale != 1:
        unscaled = get_tokenizer(name)
        return Tokenizer(lambda text: round(scale * unscaled.count_tokens(text)))
    if name == "tiktoken":
        return Tokenizer(_o200k())
    from agent_framework import CharacterEstimatorTokenizer

    return Tokenizer(CharacterEstimatorTokenizer().count_tokens)


def _o200k() -> Callable[[str], int]:
    import tiktoken

    try:
        encoding = tiktoken.get_encoding("o200k_base")
    except (OSError, ValueError) as error:
        raise InputError(
            f"tiktoken could not load o200k_base ({type(error).__name__}): go online once, "
            "point TIKTOKEN_CACHE_DIR at a copy, or use --tokenizer estimator."
        ) from error
    return lambda text: len(encoding.encode_ordinary(text))
