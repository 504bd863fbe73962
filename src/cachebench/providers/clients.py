"""Build each provider's framework client, with its own retries and tool loop off."""

import logging
import os
import pkgutil
import ssl
from collections.abc import Callable
from contextlib import AsyncExitStack
from dataclasses import dataclass
from functools import cache
from typing import Any, cast
from urllib.parse import parse_qsl

import httpx
from agent_framework import FunctionInvocationConfiguration, SupportsChatGetResponse

from cachebench.errors import RunStopped
from cachebench.providers.chat_messages import ExtraFields
from cachebench.providers.options import request_options, turns_reasoning_off
from cachebench.providers.response_recorder import ResponseRecorder
from cachebench.providers.routes import SIM, Target
from cachebench.secrets import mask
from cachebench.settings.experiment import CellSettings
from cachebench.simulator.client import SimulatorClient
from cachebench.simulator.engine import Simulator

CREDENTIAL_VARIABLE = "CACHEBENCH_AZURE_CREDENTIAL"

_NO_TOOL_LOOP = FunctionInvocationConfiguration(enabled=False)

type _Chat = SupportsChatGetResponse[Any]


@dataclass(frozen=True)
class ClientConfig:
    """What a client is built from. `closing` closes it when the trial ends."""

    target: Target
    routing_key: str
    timeout: float
    largest_request_tokens: int
    clock: Callable[[], float]
    closing: AsyncExitStack
    settings: CellSettings


@dataclass(frozen=True)
class ProviderClient:
    """A framework client, the recorder of its HTTP traffic, and the options that its route needs.

    `changed` names the options that are not as the settings ask. `extra_fields` is for Chat Completions only.
    """

    chat: _Chat
    recorder: ResponseRecorder
    options: dict[str, Any]
    changed: tuple[str, ...]
    extra_fields: ExtraFields | None


def build_client(config: ClientConfig) -> ProviderClient:
    target = config.target
    recorder = ResponseRecorder(config.clock if target.simulator else None)
    chat: Any = _BUILDERS[target.provider](config, recorder)
    options = request_options(target, config.settings, config.routing_key)
    if target.provider == "ollama":
        # Ollama silently cuts a longer prompt, which would compact the control.
        options["num_ctx"] = config.largest_request_tokens
    extra_fields = None
    if hasattr(chat, "message_preparer"):
        chat.message_preparer = extra_fields = ExtraFields(signs_calls=target.is_gemini)
    changed = ("reasoning",) if turns_reasoning_off(target, config.settings) else ()
    return ProviderClient(chat, recorder, options, changed, extra_fields)


def _sim(config: ClientConfig, recorder: ResponseRecorder) -> _Chat:
    assert config.target.simulator is not None
    return SimulatorClient(Simulator(config.target.simulator), config.clock)


def _openai(config: ClientConfig, recorder: ResponseRecorder) -> _Chat:
    from agent_framework_openai import OpenAIChatClient, OpenAIChatCompletionClient
    from openai import AsyncOpenAI

    route = config.target.route
    sdk = AsyncOpenAI(api_key=route.key, **_address(route.url), **_sdk_options(config, recorder))
    kind = OpenAIChatClient if route.stores_history else OpenAIChatCompletionClient
    return kind(config.target.model, async_client=sdk, function_invocation_configuration=_NO_TOOL_LOOP)


def _azure(config: ClientConfig, recorder: ResponseRecorder) -> _Chat:
    from agent_framework_openai import OpenAIChatCompletionClient

    chat = OpenAIChatCompletionClient(
        config.target.model,
        azure_endpoint=config.target.route.url,
        api_key=config.target.route.key,
        function_invocation_configuration=_NO_TOOL_LOOP,
    )
    return _with_our_transport(chat, config, recorder)


def _azure_responses(config: ClientConfig, recorder: ResponseRecorder) -> _Chat:
    from agent_framework_openai import OpenAIChatClient

    chat = OpenAIChatClient(
        config.target.model,
        azure_endpoint=config.target.route.url,
        credential=_azure_credential(os.environ.get(CREDENTIAL_VARIABLE)),
        function_invocation_configuration=_NO_TOOL_LOOP,
    )
    return _with_our_transport(chat, config, recorder)


def _foundry(config: ClientConfig, recorder: ResponseRecorder) -> _Chat:
    from agent_framework_foundry import FoundryChatClient

    chat = FoundryChatClient(
        project_endpoint=config.target.route.url,
        model=config.target.model,
        credential=_azure_credential(os.environ.get(CREDENTIAL_VARIABLE)),
        function_invocation_configuration=_NO_TOOL_LOOP,
    )
    config.closing.push_async_callback(chat.project_client.close)
    return _with_our_transport(chat, config, recorder)


def _anthropic(config: ClientConfig, recorder: ResponseRecorder) -> _Chat:
    from agent_framework_anthropic import AnthropicClient
    from anthropic import AsyncAnthropic

    route = config.target.route
    sdk = AsyncAnthropic(api_key=route.key, **_address(route.url), **_sdk_options(config, recorder))
    return AnthropicClient(
        model=config.target.model, anthropic_client=sdk, function_invocation_configuration=_NO_TOOL_LOOP
    )


def _mistral(config: ClientConfig, recorder: ResponseRecorder) -> _Chat:
    from agent_framework_mistral import MistralChatClient

    http = httpx.AsyncClient(timeout=config.timeout, **_http_options(config, recorder))
    config.closing.push_async_callback(http.aclose)
    return MistralChatClient(
        model=config.target.model,
        api_key=config.target.route.key,
        server_url=config.target.route.url,
        http_client=http,
        function_invocation_configuration=_NO_TOOL_LOOP,
    )


def _ollama(config: ClientConfig, recorder: ResponseRecorder) -> _Chat:
    from agent_framework_ollama import OllamaChatClient
    from ollama import AsyncClient

    transport = httpx.AsyncHTTPTransport(verify=_tls())
    config.closing.push_async_callback(transport.aclose)
    key = os.environ.get("OLLAMA_API_KEY", "").strip()
    sdk = AsyncClient(
        config.target.route.url,
        headers={"authorization": f"Bearer {key}"} if key else {},
        event_hooks=recorder.hooks,
        transport=transport,
    )
    return OllamaChatClient(client=sdk, model=config.target.model, function_invocation_configuration=_NO_TOOL_LOOP)


def _with_our_transport(chat: Any, config: ClientConfig, recorder: ResponseRecorder) -> _Chat:
    """Swap the SDK client that the framework configured for a copy that is recorded and does not retry."""
    config.closing.push_async_callback(chat.client.close)
    chat.client = chat.client.with_options(**_sdk_options(config, recorder))
    return cast("_Chat", chat)


def _address(url: str) -> dict[str, Any]:
    """The SDKs append their path to the base URL's text, so a gateway's `?key=` must be given apart."""
    base, _, query = url.partition("?")
    return {"base_url": base, "default_query": dict(parse_qsl(query))}


def _sdk_options(config: ClientConfig, recorder: ResponseRecorder) -> dict[str, Any]:
    import httpx2

    http = httpx2.AsyncClient(follow_redirects=True, **_http_options(config, recorder))
    config.closing.push_async_callback(http.aclose)
    timeout = httpx2.Timeout(config.timeout, connect=min(config.timeout / 2, 15))
    return {"max_retries": 0, "timeout": timeout, "http_client": http}


def _http_options(config: ClientConfig, recorder: ResponseRecorder) -> dict[str, Any]:
    return {"event_hooks": recorder.hooks, "verify": _tls(), "trust_env": not config.target.route.is_local}


def _mask_log_line(line: logging.LogRecord) -> bool:
    line.msg, line.args = mask(line.getMessage()), None
    return True


# These log the address of every request, and an address may hold a key.
for _library in ("httpx", "httpx2"):
    logging.getLogger(_library).addFilter(_mask_log_line)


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


_BUILDERS: dict[str, Callable[[ClientConfig, ResponseRecorder], _Chat]] = {
    SIM: _sim,
    "openai": _openai,
    "openai-responses": _openai,
    "openrouter": _openai,
    "azure": _azure,
    "azure-responses": _azure_responses,
    "foundry": _foundry,
    "anthropic": _anthropic,
    "mistral": _mistral,
    "ollama": _ollama,
}
