"""Keep keys and passwords out of records, logs and reports."""

import base64
import os
import re
from collections.abc import Callable
from functools import lru_cache, partial
from urllib.parse import unquote

MASK = "[key]"

_KEY_VARIABLES = (
    "OPENAI_API_KEY",
    "AZURE_OPENAI_API_KEY",
    "OPENROUTER_API_KEY",
    "MISTRAL_API_KEY",
    "OLLAMA_API_KEY",
    "ANTHROPIC_API_KEY",
    "PREFECT_API_KEY",
    "AWS_SECRET_ACCESS_KEY",
)
_URL_VARIABLES = (
    "OPENAI_BASE_URL",
    "AZURE_OPENAI_ENDPOINT",
    "FOUNDRY_PROJECT_ENDPOINT",
    "OPENROUTER_BASE_URL",
    "MISTRAL_SERVER_URL",
    "OLLAMA_HOST",
    "ANTHROPIC_BASE_URL",
)

# A key starts a word, or follows an escaped line break in JSON text. No pattern below scans a stretch of
# text more than a fixed number of times, so masking takes linear time.
_WORD_START = r"(?:(?<![A-Za-z0-9_-])|(?<=\\[nrt]))"
_VENDOR_KEYS = (
    r"sk-(?=[\w*-]{0,64}[\dA-Z*])[\w*-]{8,}|sk-[a-z-]{20,}[\w-]*",  # OpenAI, Anthropic, OpenRouter, DeepSeek
    r"[sr]k_(?:live|test)_\w{10,}",  # Stripe
    r"(?:gsk|hf|r8|npm|gh[pousr]|whsec)_[A-Za-z0-9]{20,}",  # Groq, Hugging Face, Replicate, npm, GitHub, Stripe
    r"(?:github_pat|pn[ub]|lsv2)_\w{20,}",  # GitHub, Prefect, LangSmith
    r"(?:xai|pplx|tvly|nvapi|glpat|pypi|xox[abeprs])-(?=[\w-]{0,64}[\dA-Z])[\w-]{20,}",
    r"AIza[\w-]{30,}|ya29\.[\w.-]{20,}",  # Google
    r"A[KS]IA[A-Z0-9]{16}\b",  # AWS
    r"eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*",  # A JSON Web Token, as Azure's credentials are
    r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----[\w\s+/=\\]*(?:-----END [A-Z ]{0,20}PRIVATE KEY-----)?",
)
_KEY = re.compile(f"()(?=[-Aeghlnprstxy]){_WORD_START}(?:{'|'.join(_VENDOR_KEYS)})", re.ASCII)
_KEY_HINTS = (
    *("sk-", "k_live_", "k_test_", "gsk_", "hf_", "r8_", "npm_", "ghp_", "gho_", "ghu_", "ghs_", "ghr_", "whsec_"),
    *("github_pat_", "pnu_", "pnb_", "lsv2_", "xai-", "pplx-", "tvly-", "nvapi-", "glpat-", "pypi-", "xox"),
    *("aiza", "ya29.", "akia", "asia", "eyj", "private key"),
)

# Each of these knows a secret by what stands before it. That part is the first group, and is kept.
_USER_AND_PASSWORD = re.compile(r"(://)(?!git@)[^/\s\"<>]+(?=@)")
_QUERY_VALUE = re.compile(
    r"([?&;](?:[\w-]{0,30}[_-])?(?:api-?key|key|token|secret|password|signature|sig|credential)=)[^&\s\"'<>\\]+",
    re.IGNORECASE,
)
_AFTER_SCHEME = re.compile(
    r"((?:[Bb]earer|BEARER) |(?i:authorization)\W{1,5}Basic )(?=[\w.~+/=-]{0,64}[\dA-Z=]|\S{20})[\w.~+/=-]{8,}"
)
_NAMED_VALUE = re.compile(
    r"((?:api[_-]?key|access[_-]?(?:key|token)|auth[_-]?token|account[_-]?key|secret(?:[_-]?key)?|password)"
    r"\\?[\"']? {0,2}[:=] {0,2}\\?[\"']?)(?=[\w+/~!@#%^*-]{0,64}\d)[\w+/=~!@#%^*.-]{8,}",
    re.IGNORECASE | re.ASCII,
)
# Each pattern, and the words of which a text in lower case must hold one to be worth searching with it.
_PATTERNS = (
    (_KEY, _KEY_HINTS),
    (_USER_AND_PASSWORD, ("://",)),
    (_QUERY_VALUE, ("key=", "token=", "secret=", "password=", "signature=", "sig=", "credential=")),
    (_AFTER_SCHEME, ("bearer ", "basic ")),
    (_NAMED_VALUE, ("key", "token", "secret", "password")),
)
_PLACEHOLDER = re.compile(r".{0,5}|[A-Za-z_-]{0,15}")


def mask(text: str) -> str:
    """Return `text` with each key, token and password replaced. Mask a text before cutting it, never after."""
    return masker()(text)


def masker() -> Callable[[str], str]:
    """Return `mask` for many texts in a row. It reads the environment only once."""
    return partial(_mask, _configured_secrets())


def _mask(configured: tuple[str, ...], text: str) -> str:
    for secret in configured:
        text = text.replace(secret, MASK)
    lower = text.lower()
    for pattern, hints in _PATTERNS:
        if any(map(lower.__contains__, hints)):
            text = pattern.sub(rf"\1{MASK}", text)
    return text


def _configured_secrets() -> tuple[str, ...]:
    """The secrets in this process's environment. They are masked whatever they look like."""
    return _secrets_in(tuple(map(os.environ.get, _KEY_VARIABLES)), tuple(map(os.environ.get, _URL_VARIABLES)))


@lru_cache(maxsize=1)
def _secrets_in(keys: tuple[str | None, ...], urls: tuple[str | None, ...]) -> tuple[str, ...]:
    found = {key.strip() for key in keys if key}
    for url in filter(None, urls):
        for match in _USER_AND_PASSWORD.finditer(url):
            login = match[0].removeprefix("://")
            # A client sends the login in base64, and a server may echo that header.
            found |= {login.split(":", 1)[-1], base64.b64encode(unquote(login).encode(errors="replace")).decode()}
        found |= {match[0].removeprefix(match[1]) for match in _QUERY_VALUE.finditer(url)}
    found |= set(map(unquote, found))
    # A local server takes any key, such as "none" or "ollama". Replacing such a word would shred the text.
    return tuple(sorted((secret for secret in found if not _PLACEHOLDER.fullmatch(secret)), key=len, reverse=True))
