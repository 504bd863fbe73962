"""The HTTP server itself."""

import json
import sys
import threading
import time
from collections.abc import Mapping
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self

from cachebench.errors import InputError
from cachebench.pricing.lists import listed_window
from cachebench.pricing.rates import Rates
from cachebench.prompts.prompt import Prompt, unpaired_calls
from cachebench.simulator.engine import Completion, CompletionRequest, Simulator
from cachebench.simulator.profile import Profile
from cachebench.simulator.server import CLOCK_HEADER, IDENTITY_HEADER, IDENTITY_PATH
from cachebench.simulator.server.anthropic import ANTHROPIC
from cachebench.simulator.server.chat import CHAT
from cachebench.simulator.server.conditions import Conditions
from cachebench.simulator.server.converse import CONVERSE
from cachebench.simulator.server.dialect import UNPAIRED, Dialect, Incoming, Json, Refusal
from cachebench.simulator.server.families import overflow_error
from cachebench.simulator.server.gemini import GEMINI
from cachebench.simulator.server.ollama import OLLAMA
from cachebench.simulator.server.responses import RESPONSES
from cachebench.simulator.server.usage_totals import UsageTotals
from cachebench_agent.conversation import Message

_DIALECTS = {
    "/chat/completions": CHAT,
    "/responses": RESPONSES,
    "/messages": ANTHROPIC,
    "/converse": CONVERSE,
    "/converse-stream": CONVERSE,
    ":generateContent": GEMINI,
    ":streamGenerateContent": GEMINI,
    "/api/chat": OLLAMA,
}
_KEY_HEADERS = ("authorization", "api-key", "x-api-key", "x-goog-api-key")
_MAX_BODY_BYTES = 256_000_000


class SimServer(ThreadingHTTPServer):
    """Serves until `shutdown`. As a context manager, it serves from a thread."""

    request_queue_size = 256

    def __init__(self, profile: Profile, rates: Rates, conditions: Conditions, port: int = 0) -> None:
        self.simulator = Simulator(profile)
        self.usage = UsageTotals(rates)
        self.conditions = conditions
        self.stored: dict[str, tuple[Message, ...]] = {}
        super().__init__(("127.0.0.1", port), Handler)

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.server_port}"

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exception(), ConnectionError):
            super().handle_error(request, client_address)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: SimServer

    def do_GET(self) -> None:
        if self._route == IDENTITY_PATH:
            self.send_json(200, self.server.simulator.profile.model_dump())
        elif self._route.endswith("/books"):
            self.send_json(200, self.server.usage.totals())
        elif self._route.endswith("/models"):
            self.send_json(200, {"object": "list", "data": [{"id": "sim", "owned_by": "cachebench"}]})
        else:
            self._send_error(404, "not_found", f"Nothing is served at {self._route}.")

    def do_POST(self) -> None:
        dialect = next((dialect for end, dialect in _DIALECTS.items() if self._route.endswith(end)), None)
        try:
            body = self._body()
            if self._route == "/conditions":
                self.server.conditions = Conditions.parse(body)
                self.send_json(200, {})
            elif dialect is None:
                self._send_error(404, "not_found", f"Nothing is served at {self._route}.")
            else:
                self.answer(dialect, body)
        except (InputError, ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
            self.close_connection = True
            self.server.usage.count("refused")
            self._send_error(400, "invalid_request_error", f"The request is malformed: {error!r}.")

    def answer(self, dialect: Dialect, body: Json) -> None:
        conditions = self.server.conditions
        number = self.server.usage.count("requests")
        incoming = Incoming(self._route, {name.lower(): value for name, value in self.headers.items()}, body)
        time.sleep(conditions.latency)
        if fault := conditions.fault_for(number):
            self._inject(*fault)
            return
        try:
            self._check_key(incoming)
            request = self._with_history(dialect.read(incoming), body)
            self._check_prompt(request.prompt, incoming)
        except Refusal as refusal:
            self.server.usage.count("refused")
            self.send_json(refusal.status, dialect.error(refusal, incoming))
            return
        clock = float(self.headers.get(CLOCK_HEADER) or time.monotonic())
        reasoning = conditions.reasoning_tokens if dialect.thinks(incoming) else 0
        completion = self.server.simulator.complete(replace(request, clock=clock, reasoning_tokens=reasoning))
        self.server.usage.bill(completion)
        self._send_completion(dialect, incoming, request, completion)

    def _with_history(self, request: CompletionRequest, body: Json) -> CompletionRequest:
        if not request.prompt.messages:
            raise ValueError("no messages")
        if previous := body.get("previous_response_id"):
            system = tuple(message for message in request.prompt.messages if message.role == "system")
            added = tuple(message for message in request.prompt.messages if message.role != "system")
            earlier = self.server.stored[previous]
            kept = tuple(message for message in earlier if not system or message.role != "system")
            return replace(request, prompt=Prompt(request.prompt.tools, system + kept + added))
        return request

    def _check_key(self, incoming: Incoming) -> None:
        key = self.server.conditions.api_key
        offered = (incoming.headers.get(name, "") for name in _KEY_HEADERS)
        if key is not None and key not in (value.removeprefix("Bearer ") for value in offered):
            raise Refusal("The API key is not valid.", "invalid_api_key", 401)

    def _check_prompt(self, prompt: Prompt, incoming: Incoming) -> None:
        limit = self.server.conditions.context_limit or listed_window(incoming.model)
        if limit is not None and (tokens := prompt.tokens(self.server.simulator.tokenizer)) > limit:
            raise Refusal(*overflow_error(incoming.family, tokens, limit))
        if unpaired_calls(prompt.messages):
            raise Refusal(UNPAIRED)

    def _inject(self, fault: str, status: int) -> None:
        self.server.usage.count(fault)
        if fault == "dropped":
            self.close_connection = True
        elif fault == "throttled":
            wait = {"retry-after-ms": f"{self.server.conditions.retry_after * 1000:g}"}
            self._send_error(status, "rate_limit_exceeded", "Too many requests.", wait)
        else:
            self._send_error(status, "server_error", "The server had an error.")

    def _send_completion(
        self, dialect: Dialect, incoming: Incoming, request: CompletionRequest, completion: Completion
    ) -> None:
        body = incoming.body
        if incoming.streams:
            events = list(dialect.stream(completion, incoming))
            response = events[-1].get("response", {})
            content, kind = dialect.encode_stream(events), dialect.stream_type
        else:
            response = dialect.whole(completion, incoming)
            content, kind = json.dumps(response), "application/json"
        if dialect is RESPONSES and body.get("store", True):
            self.server.stored[response["id"]] = (
                *request.prompt.messages,
                Message("assistant", *completion.reply),
            )
        self.send(200, content, kind)

    def _send_error(self, status: int, code: str, message: str, headers: Mapping[str, str] | None = None) -> None:
        self.send_json(status, {"error": {"type": code, "code": code, "message": message}}, headers)

    def send_json(self, status: int, body: object, headers: Mapping[str, str] | None = None) -> None:
        self.send(status, json.dumps(body), "application/json", headers)

    def send(self, status: int, content: str | bytes, kind: str, headers: Mapping[str, str] | None = None) -> None:
        encoded = content.encode() if isinstance(content, str) else content
        self.send_response(status)
        standard = {"content-type": kind, "content-length": str(len(encoded)), IDENTITY_HEADER: "1"}
        for name, value in {**standard, **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(encoded)

    @property
    def _route(self) -> str:
        return self.path.partition("?")[0].rstrip("/")

    def _body(self) -> Json:
        length = int(self.headers.get("content-length", 0))
        if not 0 <= length <= _MAX_BODY_BYTES:
            raise ValueError(f"the body is over {_MAX_BODY_BYTES:,} bytes")
        return dict(json.loads(self.rfile.read(length)))

    def log_message(self, format: str, *args: Any) -> None:
        """Stay quiet: /books has the account."""
