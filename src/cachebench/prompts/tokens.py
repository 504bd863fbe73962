"""The two tokenizers, with memoised counts."""

from collections.abc import Callable
from functools import cache

from cachebench.errors import InputError

_MEMO_ENTRIES = 200_000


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
