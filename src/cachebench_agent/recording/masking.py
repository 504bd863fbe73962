"""Keep keys and passwords out of records, logs and reports.

The rules are our own. Scanners such as detect-secrets bring an HTTP client into the user's agent, and are tuned to
raise an alarm on ordinary code, which masking would then spoil for a replay.
"""

import base64
import os
import re
from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from urllib.parse import unquote

from cachebench_agent.recording.named_secrets import ASSIGNMENT, secret_after

MASK = "[key]"

_KEY_VARIABLES = (
    "OPENAI_API_KEY",
    "AZURE_OPENAI_API_KEY",
    "OPENROUTER_API_KEY",
    "MISTRAL_API_KEY",
    "OLLAMA_API_KEY",
    "ANTHROPIC_API_KEY",
    "ANTHROPIC_AUTH_TOKEN",
    "GEMINI_API_KEY",
    "GOOGLE_API_KEY",
    "DEEPSEEK_API_KEY",
    "PREFECT_API_KEY",
    "AWS_SECRET_ACCESS_KEY",
    "AWS_SESSION_TOKEN",
    "AWS_BEARER_TOKEN_BEDROCK",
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
    r"(?:GOCSPX-|xapp-|SG\.|hvs\.|ATATT|ABSK|AGE-SECRET-KEY-)(?=[\w.-]{0,64}\d)[\w.+/=-]{24,}",
    r"(?:shpat|dop_v1|lin_api|ntn|sb_secret)_[\w-]{24,}",  # Shopify, DigitalOcean, Linear, Notion, Supabase
)
_KEY = re.compile(f"()(?=[AGSdeghlnprstxy]){_WORD_START}(?:{'|'.join(_VENDOR_KEYS)})", re.ASCII)
_KEY_HINTS = (
    *("sk-", "k_live_", "k_test_", "gsk_", "hf_", "r8_", "npm_", "ghp_", "gho_", "ghu_", "ghs_", "ghr_", "whsec_"),
    *("github_pat_", "pnu_", "pnb_", "lsv2_", "xai-", "pplx-", "tvly-", "nvapi-", "glpat-", "pypi-", "xox"),
    *("aiza", "ya29.", "akia", "asia", "eyj", "gocspx-", "xapp-", "sg.", "hvs.", "atatt", "absk", "age-secret"),
    *("shpat_", "dop_v1_", "lin_api_", "ntn_", "sb_secret_"),
)

# Between a private key's lines there may be line numbers, a diff's signs, quotes, or headers such as Proc-Type.
# Code that only names the markers has no such lines, and is left alone.
_BETWEEN_LINES = r"(?:(?!-----(?:BEGIN|END))[\s\S]){0,200}?"
_BEGIN, _END = (rf"-----{word} [A-Z0-9 ]{{0,20}}PRIVATE KEY(?: BLOCK)?-----" for word in ("BEGIN", "END"))
_PRIVATE_KEY = re.compile(
    rf"(){_BEGIN}(?:{_BETWEEN_LINES}[A-Za-z0-9+/=]{{32,}}+)++(?:{_BETWEEN_LINES}{_END}|\s[A-Za-z0-9+/=]+)?"
)
_END_OF_PRIVATE_KEY = re.compile(
    r"()(?<![A-Za-z0-9+/])(?:[A-Za-z0-9+/]{64,76}+(?:\\[nr]|\s){1,8}+(?:\d{1,6}\t)?){1,110}+"
    rf"[A-Za-z0-9+/=]{{0,76}}+(?:\\[nr]|[\s\d]){{0,16}}+{_END}"
)

# Each of these knows a secret by what stands before it. That part is the first group, and is kept.
_USER_AND_PASSWORD = re.compile(r"(://)(?!git@)[^/\s\"<>]+(?=@)")
_QUERY_VALUE = re.compile(
    r"((?:[?&]|&amp;)(?:[\w-]{0,30}[_-])?(?:api-?key|key|token|secret|password|signature|sig|credential)=)"
    r"(?!\$?\{)[^&\s\"'<>\\]+",
    re.IGNORECASE,
)
_AFTER_SCHEME = re.compile(
    r"((?:[Bb]earer|BEARER) |(?i:authorization\W{1,6}(?:Basic|Token|Api-?Key|Bot) ))"
    r"(?=[\w.~+/=-]{0,64}[\dA-Z=]|\S{20})[\w.~+/=-]{8,}"
)
_COOKIE = re.compile(
    r"((?i:cookie)(?:\\?[\"'])?(?:: ?| (?=\\?[\"']))(?:\\?[\"'])?)[\w.-]{1,64}=(?![$%{])[^\r\n\"'\\]{8,}", re.ASCII
)
_CURL_LOGIN = re.compile(r"(curl [^\n]{0,200}?(?:-u|--user) ?(?:\\?[\"'])?[\w.@-]{1,64}:)(?![$<{])[^\s\"'\\]{4,}")
# Whoever knows one of these addresses can post to it.
_WEBHOOK = re.compile(
    r"(hooks\.slack\.com/\w{1,12}/|discord(?:app)?\.com/api/webhooks/|webhook\.office\.com/"
    r"|hooks\.zapier\.com/hooks/|api\.telegram\.org/bot)[\w/@:%-]{12,}"
)


def _after_first_group(match: re.Match[str]) -> range:
    return range(match.end(1), match.end())


# Each pattern, the words of which a text in lower case must hold one to be worth searching, and the part to mask.
_RULES: tuple[tuple[re.Pattern[str], tuple[str, ...], Callable[[re.Match[str]], range | None]], ...] = (
    (_PRIVATE_KEY, ("private key",), _after_first_group),
    (_END_OF_PRIVATE_KEY, ("private key--",), _after_first_group),
    (_KEY, _KEY_HINTS, _after_first_group),
    (_USER_AND_PASSWORD, ("://",), _after_first_group),
    (_QUERY_VALUE, ("key=", "token=", "secret=", "password=", "signature=", "sig=", "credential="), _after_first_group),
    (_AFTER_SCHEME, ("bearer ", "authorization"), _after_first_group),
    (_COOKIE, ("cookie",), _after_first_group),
    (_CURL_LOGIN, ("curl ",), _after_first_group),
    (_WEBHOOK, ("hook", "telegram"), _after_first_group),
    (ASSIGNMENT, ("key", "token", "secret", "pass", "pwd", "credential"), secret_after),
)
# A search holds the interpreter's lock, and with it the event loop, even from a worker thread. So a long text is
# searched a window at a time. Windows overlap by more than any pattern needs to recognise a secret.
_WINDOW, _OVERLAP = 65_536, 16_384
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
    lower = "".join([text[start : start + _WINDOW].lower() for start in range(0, len(text), _WINDOW)])
    for pattern, hints, locate in _RULES:
        if any(hint in lower for hint in hints):
            text = MASK.join(_between_secrets(text, pattern, locate))
    return text


def _between_secrets(
    text: str, pattern: re.Pattern[str], locate: Callable[[re.Match[str]], range | None]
) -> Iterator[str]:
    kept_from = position = 0
    while position < len(text):
        found = pattern.search(text, position, position + _WINDOW + _OVERLAP)
        if found is None:
            position += _WINDOW
        # The window may have cut the secret short, so it is matched again in the whole text.
        elif (whole := pattern.match(text, found.start())) and (secret := locate(whole)):
            yield text[kept_from : secret.start]
            kept_from = position = secret.stop
        else:
            position = found.start() + 1
    yield text[kept_from:]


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
