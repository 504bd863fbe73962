"""Build each provider's framework client, with its own retries and tool loop off."""

import os
import pkgutil
import ssl
from collections.abc import Callable
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import httpx
from agent_framework import FunctionInvocationConfiguration, SupportsChatGetResponse

from cachebench.errors import RunStopped
from cachebench.providers.response_recorder import ResponseRecorder
from cachebench.providers.routes import SIM, Target, upstream_order
from cachebench.settings.agent import AgentSettings
from cachebench.simulator.client import SimulatorClient
from cachebench.simulator.engine import Simulator

CREDENTIAL_VARIABLE = "CACHEBENCH_AZURE_CREDENTIAL"

_NO_TOOL_LOOP = FunctionInvocationConfiguration(enabled=False)
_CACHE_ON = {"type": "ephemeral"}


@dataclass(frozen=True)
class ClientConfig:
    """What a client is built from. `closing` closes it when the trial ends."""

    target: Target
    routing_key: str
    timeout: float
    largest_request_tokens: int
    clock: Callable[[], float]
    closing: AsyncExitStack
    settings: AgentSettings = field(default_factory=AgentSettings)


@dataclass
class Client:
    """A framework client, the tap on its HTTP traffic, and the options that its route needs."""

    chat: SupportsChatGetResponse[Any]
    tap: ResponseRecorder
    options: dict[str, Any] = field(default_factory=dict)


def build_client(config: ClientConfig) -> Client:
    tap = ResponseRecorder(config.clock if config.target.simulator else None)
    client = _BUILDERS[config.target.provider](config, tap)
    if config.target.route.stores_history:
        client.options["store"] = False
    return client


def _sim(config: ClientConfig, tap: ResponseRecorder) -> Client:
    assert config.target.simulator is not None
    return Client(SimulatorClient(Simulator(config.target.simulator), config.clock), tap)


def _openai(config: ClientConfig, tap: ResponseRecorder) -> Client:
    from agent_framework_openai import OpenAIChatClient, OpenAIChatCompletionClient
    from openai import AsyncOpenAI

    route = config.target.route
    sdk = AsyncOpenAI(api_key=route.key, base_url=route.url, **_sdk_options(config, tap))
    kind = OpenAIChatClient if route.stores_history else OpenAIChatCompletionClient
    chat = kind(config.target.model, async_client=sdk, function_invocation_configuration=_NO_TOOL_LOOP)
    return Client(chat, tap, {"prompt_cache_key": config.routing_key})


def _openrouter(config: ClientConfig, tap: ResponseRecorder) -> Client:
    body: dict[str, Any] = {"session_id": config.routing_key}
    if order := upstream_order():
        body["provider"] = {"order": order, "allow_fallbacks": False}
    if config.target.is_claude:
        body["cache_control"] = _CACHE_ON
    return Client(_openai(config, tap).chat, tap, {"extra_body": body})


def _azure(config: ClientConfig, tap: ResponseRecorder) -> Client:
    from agent_framework_openai import OpenAIChatCompletionClient

    chat = OpenAIChatCompletionClient(
        config.target.model,
        azure_endpoint=config.target.route.url,
        api_key=config.target.route.key,
        function_invocation_configuration=_NO_TOOL_LOOP,
    )
    return _retapped(chat, config, tap)


def _azure_responses(config: ClientConfig, tap: ResponseRecorder) -> Client:
    from agent_framework_openai import OpenAIChatClient

    chat = OpenAIChatClient(
        config.target.model,
        azure_endpoint=config.target.route.url,
        credential=_azure_credential(os.environ.get(CREDENTIAL_VARIABLE)),
        function_invocation_configuration=_NO_TOOL_LOOP,
    )
    return _retapped(chat, config, tap)


def _foundry(config: ClientConfig, tap: ResponseRecorder) -> Client:
    from agent_framework_foundry import FoundryChatClient

    chat = FoundryChatClient(
        project_endpoint=config.target.route.url,
        model=config.target.model,
        credential=_azure_credential(os.environ.get(CREDENTIAL_VARIABLE)),
        function_invocation_configuration=_NO_TOOL_LOOP,
    )
    config.closing.push_async_callback(chat.project_client.close)
    return _retapped(chat, config, tap)


def _anthropic(config: ClientConfig, tap: ResponseRecorder) -> Client:
    from agent_framework_anthropic import AnthropicClient
    from anthropic import AsyncAnthropic

    route = config.target.route
    sdk = AsyncAnthropic(api_key=route.key, base_url=route.url, **_sdk_options(config, tap))
    chat = AnthropicClient(
        model=config.target.model, anthropic_client=sdk, function_invocation_configuration=_NO_TOOL_LOOP
    )
    return Client(chat, tap, {"cache_control": _CACHE_ON})


def _mistral(config: ClientConfig, tap: ResponseRecorder) -> Client:
    from agent_framework_mistral import MistralChatClient

    http = httpx.AsyncClient(event_hooks=tap.hooks, timeout=config.timeout, verify=_tls())
    config.closing.push_async_callback(http.aclose)
    chat = MistralChatClient(
        model=config.target.model,
        api_key=config.target.route.key,
        server_url=config.target.route.url,
        http_client=http,
        function_invocation_configuration=_NO_TOOL_LOOP,
    )
    return Client(chat, tap, {"prompt_cache_key": config.routing_key})


def _ollama(config: ClientConfig, tap: ResponseRecorder) -> Client:
    from agent_framework_ollama import OllamaChatClient
    from ollama import AsyncClient

    transport = httpx.AsyncHTTPTransport(verify=_tls())
    config.closing.push_async_callback(transport.aclose)
    key = os.environ.get("OLLAMA_API_KEY", "").strip()
    sdk = AsyncClient(
        config.target.route.url,
        headers={"authorization": f"Bearer {key}"} if key else {},
        event_hooks=tap.hooks,
        transport=transport,
    )
    chat = OllamaChatClient(client=sdk, model=config.target.model, function_invocation_configuration=_NO_TOOL_LOOP)
    # Ollama silently cuts a longer prompt, which would compact the control.
    return Client(chat, tap, {"num_ctx": config.largest_request_tokens})


def _retapped(chat: Any, config: ClientConfig, tap: ResponseRecorder) -> Client:
    """Swap the SDK client that the framework configured for a copy that does not retry."""
    config.closing.push_async_callback(chat.client.close)
    chat.client = chat.client.with_options(**_sdk_options(config, tap))
    return Client(chat, tap, {"prompt_cache_key": config.routing_key})


def _sdk_options(config: ClientConfig, tap: ResponseRecorder) -> dict[str, Any]:
    import httpx2

    http = httpx2.AsyncClient(event_hooks=tap.hooks, verify=_tls(), follow_redirects=True)
    config.closing.push_async_callback(http.aclose)
    timeout = httpx2.Timeout(config.timeout, connect=min(config.timeout / 2, 15))
    return {"max_retries": 0, "timeout": timeout, "http_client": http}


@cache
def _tls() -> ssl.SSLContext:
    """Loading the trust store takes longer than a small trial, so it is done once."""
    return httpx.create_ssl_context()


@cache
def _azure_credential(factory: str | None) -> Any:
    try:
        return pkgutil.resolve_name(factory or "azure.identity:DefaultAzureCredential")()
    except (ImportError, AttributeError, ValueError, TypeError) as error:
        raise RunStopped(f"{CREDENTIAL_VARIABLE} must be module:callable, giving a credential ({error}).") from None


_BUILDERS: dict[str, Callable[[ClientConfig, ResponseRecorder], Client]] = {
    SIM: _sim,
    "openai": _openai,
    "openai-responses": _openai,
    "openrouter": _openrouter,
    "azure": _azure,
    "azure-responses": _azure_responses,
    "foundry": _foundry,
    "anthropic": _anthropic,
    "mistral": _mistral,
    "ollama": _ollama,
}
