"""The table of providers, and what a `provider[:model]` resolves to."""

import importlib.util
import ipaddress
import os
from dataclasses import dataclass, replace
from urllib.parse import urlsplit

import httpx

from cachebench.errors import InputError, RunStopped
from cachebench.prompts.tokens import usual_token_scale
from cachebench.settings.agent import AgentSettings
from cachebench.settings.base import normal_name, suggestion
from cachebench.settings.experiment import Experiment
from cachebench.simulator.profile import STAND_IN_MODEL, Profile, profile_for
from cachebench.simulator.server import IDENTITY_HEADER, IDENTITY_PATH

SIM = "sim"


@dataclass(frozen=True)
class Route:
    """How one provider is configured, and where its contract differs from OpenAI's."""

    url_variable: str = ""
    default_url: str = ""
    key_variable: str = ""
    model_variable: str = ""
    extra: str = ""
    vendor: str | None = None
    stores_history: bool = False
    input_leaves_cache_out: bool = False
    reports_charges: bool = False
    pins_tools: bool = True

    @property
    def url(self) -> str:
        return os.environ.get(self.url_variable, "").strip() or self.default_url

    @property
    def is_local(self) -> bool:
        """Whether the server is on this machine, where a proxy cannot reach it."""
        host = _host(self.url)
        return _is_loopback(self.url) or host in ("0.0.0.0", "::") or host.endswith(".localhost")

    @property
    def package(self) -> str:
        """The framework's package that has this route's client, or the client that it is built on."""
        return f"agent_framework_{self.extra or 'openai'}"

    @property
    def key(self) -> str:
        return os.environ.get(self.key_variable, "").strip()


_OPENAI = Route("OPENAI_BASE_URL", "https://api.openai.com/v1", "OPENAI_API_KEY", "OPENAI_MODEL")
ROUTES = {
    SIM: Route(),
    "openai": _OPENAI,
    "openai-responses": replace(_OPENAI, stores_history=True),
    "azure": Route(
        "AZURE_OPENAI_ENDPOINT",
        "",
        "AZURE_OPENAI_API_KEY",
        "AZURE_OPENAI_CHAT_COMPLETION_MODEL",
        vendor="azure",
    ),
    "azure-responses": Route(
        "AZURE_OPENAI_ENDPOINT",
        model_variable="AZURE_OPENAI_RESPONSES_MODEL",
        vendor="azure",
        stores_history=True,
    ),
    "foundry": Route("FOUNDRY_PROJECT_ENDPOINT", model_variable="FOUNDRY_MODEL", vendor="azure", stores_history=True),
    "openrouter": Route(
        "OPENROUTER_BASE_URL",
        "https://openrouter.ai/api/v1",
        "OPENROUTER_API_KEY",
        "OPENROUTER_MODEL",
        vendor="openrouter",
        reports_charges=True,
    ),
    "mistral": Route(
        "MISTRAL_SERVER_URL",
        "https://api.mistral.ai",
        "MISTRAL_API_KEY",
        "MISTRAL_CHAT_MODEL",
        extra="mistral",
        vendor="mistral",
    ),
    "ollama": Route(
        "OLLAMA_HOST",
        "http://127.0.0.1:11434",
        "",
        "OLLAMA_MODEL",
        extra="ollama",
        vendor="ollama",
        pins_tools=False,
    ),
    "anthropic": Route(
        "ANTHROPIC_BASE_URL",
        "https://api.anthropic.com",
        "ANTHROPIC_API_KEY",
        "ANTHROPIC_CHAT_MODEL",
        extra="anthropic",
        vendor="anthropic",
        input_leaves_cache_out=True,
    ),
}


@dataclass(frozen=True)
class Target:
    """A model on a provider. It holds no secret, so it may be stored and sent to workers."""

    provider: str
    model: str
    simulator: Profile | None = None

    @property
    def route(self) -> Route:
        return ROUTES[self.provider]

    @property
    def name(self) -> str:
        return f"{self.provider}:{self.model}"

    @property
    def is_claude(self) -> bool:
        return self.provider == "anthropic" or "claude" in self.model.lower()

    @property
    def is_gemini(self) -> bool:
        """Whether this is Gemini's own compatible endpoint. A gateway in front of it has rules of its own."""
        return self.provider == "openai" and "gemini" in self.model.lower()

    @property
    def has_cache_lifetime(self) -> bool:
        """Whether a request can choose how long its prompt is cached."""
        return self.is_claude and self.provider in (SIM, "anthropic", "openrouter")

    @property
    def needs_steady_tool_choice(self) -> bool:
        """Whether pinning a lookup would fail, or break the cache that is being measured."""
        if self.provider == SIM and self.simulator:
            return self.simulator.cache.tool_choice_breaks_cache
        return self.is_claude or not self.route.pins_tools

    @property
    def endpoint(self) -> str | None:
        """Where the model is served, as far as it changes what is measured."""
        if self.simulator or not self.route.url:
            return None
        host = "this machine" if _is_loopback(self.route.url) else _host(self.route.url)
        order = upstream_order() if self.provider == "openrouter" else []
        return f"{host} via {','.join(order)}" if order else host


def parse_target(spec: str) -> Target:
    """Split `provider[:model]` at its first colon, taking a missing model from the environment."""
    given, _, model = spec.partition(":")
    provider = normal_name(given).replace("_", "-")
    if provider not in ROUTES:
        raise InputError(
            f"There is no provider {given!r}{suggestion(provider, ROUTES)}: choose one of {', '.join(ROUTES)}."
        )
    variable = ROUTES[provider].model_variable
    model = model.strip() or (STAND_IN_MODEL if provider == SIM else os.environ.get(variable, "").strip())
    if not model:
        raise InputError(f"{provider} needs a model: write {provider}:MODEL, or set {variable}.")
    return Target(provider, model)


def token_scale(target: Target, settings: AgentSettings) -> float:
    """Return the provider's tokens for each that our tokenizer counts."""
    return settings.token_scale or usual_token_scale(target.model)


def simulator_profile(target: Target, experiment: Experiment) -> Profile:
    """Return the simulator that stands in for `target`: it counts and caches as the real requests would."""
    return profile_for(
        target.model,
        experiment,
        tokenizer=experiment.tokenizer,
        reply_tokens=experiment.assumed_reply_tokens,
        token_scale=token_scale(target, experiment),
        one_hour_cache=experiment.cache_lifetime == "1h" and target.has_cache_lifetime,
    )


def check_environment(target: Target) -> None:
    """Name the first missing extra or variable."""
    route = target.route
    if route.extra and importlib.util.find_spec(route.package) is None:
        raise InputError(f"{target.provider} needs an extra: in the checkout, run pip install '.[{route.extra}]'.")
    if route.url_variable and not route.url:
        raise InputError(f"{target.provider} needs its endpoint: set {route.url_variable}.")
    if route.url_variable and not _host(route.url):
        raise InputError(f"{route.url_variable} must be an address that starts with http:// or https://.")
    if route.key_variable and not route.key:
        raise InputError(f"{target.provider} needs a key: set {route.key_variable} (a local server takes any).")
    if not route.key.isascii() or not route.key.isprintable():
        raise InputError(f"{route.key_variable} holds a character that no key has: set it again.")


def served_profile(target: Target) -> Profile | None:
    """Ask an endpoint on this machine whether it is `sim-server`, so that it is never taken for a model."""
    if not _is_loopback(target.route.url):
        return None
    address = urlsplit(_with_scheme(target.route.url))
    origin = f"{address.scheme}://{address.netloc.rpartition('@')[2]}"
    try:
        response = httpx.get(origin + IDENTITY_PATH, timeout=10, trust_env=False)
    except httpx.ConnectError:
        raise RunStopped(
            f"Nothing answers at {origin}: start the server, or change {target.route.url_variable}."
        ) from None
    except httpx.HTTPError:
        return None
    return Profile.model_validate(response.json()) if IDENTITY_HEADER in response.headers else None


def upstream_order() -> list[str]:
    return [name.strip() for name in os.environ.get("OPENROUTER_PROVIDER_ORDER", "").split(",") if name.strip()]


def _with_scheme(url: str) -> str:
    """Complete the short forms that OLLAMA_HOST allows."""
    if "://" in url or url != os.environ.get("OLLAMA_HOST", "").strip():
        return url
    return f"http://{url}" if ":" in url else f"http://{url}:11434"


def _host(url: str) -> str:
    try:
        address = urlsplit(_with_scheme(url))
        return (address.hostname or "") if address.scheme in ("http", "https") and address.port != 0 else ""
    except ValueError:
        return ""


def _is_loopback(url: str) -> bool:
    try:
        return ipaddress.ip_address(_host(url)).is_loopback
    except ValueError:
        return _host(url) == "localhost"
