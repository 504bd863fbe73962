"""One request through the benchmark's own host, over a store that misbehaves."""

from collections.abc import AsyncIterator, Mapping, Sequence
from typing import Any, NamedTuple, NoReturn

from agent_framework import (
    AgentSession,
    BaseChatClient,
    ChatMiddlewareLayer,
    ChatResponse,
    ChatResponseUpdate,
    Content,
    FunctionInvocationLayer,
    Message,
)

from cachebench.capabilities.outcome import Outcome
from cachebench.reference.history import ORIGINALS
from cachebench.reference.session_store import SessionStore, StorageFault
from cachebench.reference.sessions import ReferenceRunner
from cachebench.settings.capabilities import CapabilitySettings
from cachebench.settings.experiment import CellSettings
from cachebench.strategies.context import context_for
from cachebench.strategies.maf.bundle import bundle_for
from cachebench.strategies.maf.specs.tool_summary import tool_summary
from cachebench.trial.agent import build_agent
from cachebench.trial.session import HISTORY, stored_messages

_STRATEGY = "tool_summary_anchored"
_REQUEST, _REPLY = "Please note this.", ("It is ", "noted.")
_HOST_VALUE = {"tenant": "north"}
_PLANTED_STREAK = 2
_STACK_VERSION = 5


class ModelFailed(Exception):
    pass


class ConsumerLeft(Exception):
    pass


class _Expected(NamedTuple):
    """The events and the error that a scenario should give. `M` stands for a model request and its end."""

    events: tuple[str, ...]
    error: type[Exception] | None = None


_SAVED = ("M", "save_attempt", "committed")
EXPECTED = {
    "fenced": _Expected(_SAVED),
    "stale": _Expected(("M", "save_attempt", "stale_rejected"), StorageFault),
    "branch": _Expected(_SAVED),
    "migrate": _Expected(("migrate", *_SAVED)),
    "invalid_migration": _Expected(("migrate",), ValueError),
    "after_save": _Expected((*_SAVED, "after_save")),
    "save_failure": _Expected(("M", "save_attempt"), StorageFault),
    "after_save_failure": _Expected((*_SAVED, "after_save"), StorageFault),
    "request_failure": _Expected(("M",), ModelFailed),
    "interrupted_stream": _Expected(("M",), ConsumerLeft),
}


class _Model(FunctionInvocationLayer[Any], ChatMiddlewareLayer[Any], BaseChatClient[Any]):
    """Logs its requests among the store's events, and streams for real so that a consumer can leave early."""

    def __init__(self, store: SessionStore) -> None:
        super().__init__()
        self._store = store

    def _inner_get_response(
        self, *, messages: Sequence[Message], stream: bool, options: Mapping[str, Any], **_: Any
    ) -> Any:
        return self._build_response_stream(self._updates()) if stream else self._whole()

    async def _whole(self) -> ChatResponse:
        self._begin()
        self._store.events.append("response_finished")
        return ChatResponse(messages=[Message("assistant", ["".join(_REPLY)])])

    async def _updates(self) -> AsyncIterator[ChatResponseUpdate]:
        try:
            self._begin()
            for text in _REPLY:
                yield ChatResponseUpdate(contents=[Content.from_text(text)], role="assistant")
        finally:
            self._store.events.append("stream_closed")

    def _begin(self) -> None:
        self._store.events.append("model_request")
        if self._store.scenario == "request_failure":
            raise ModelFailed("the model failed")


class _LeavingEarly(ReferenceRunner):
    async def read_stream(self, stream: Any) -> NoReturn:
        await anext(stream)
        raise ConsumerLeft("the consumer left after one update")


async def run_storage(scenario: str, options: CapabilitySettings) -> Outcome:
    stream = options.stream or scenario == "interrupted_stream"
    modes = {"stream": stream, "session_mode": options.session_mode, "history_mode": options.history_mode}
    settings = CellSettings.model_validate({"context_window": 100_000, "max_output_tokens": 1000, **modes})
    host = _planted_host(settings, SessionStore(scenario))
    before, error = host.session, None
    try:
        await host.say([Message("user", [_REQUEST])], {})
    except Exception as raised:
        error = raised
    sizes = settings.model_dump(include={"context_window", "max_output_tokens"})
    return Outcome(
        configuration={"stream": stream, "strategy": _STRATEGY, **sizes},
        observations={**host.requests[0].model_dump(), "raised": None if error is None else repr(error)},
        checks=_request_checks(host, scenario, stream, error) | _stored_checks(host, scenario, before, settings),
    )


def _planted_host(settings: CellSettings, store: SessionStore) -> ReferenceRunner:
    model = _Model(store)
    context = context_for(settings, model)
    host = (_LeavingEarly if store.scenario == "interrupted_stream" else ReferenceRunner)(
        settings,
        lambda: bundle_for(tool_summary(context), context),
        lambda runner: build_agent(model, runner, context, instructions="Be brief.", tools=[]),
        store,
    )
    host.session.state["host"] = _HOST_VALUE
    state = host.bundle.state()
    host.bundle.restore(state | {"middleware": state["middleware"] | {"value_free_streak": _PLANTED_STREAK}})
    return host


def _request_checks(host: ReferenceRunner, scenario: str, stream: bool, error: Exception | None) -> dict[str, bool]:
    expected, (request,) = EXPECTED[scenario], host.requests
    ending = ["stream_closed"] if stream else [] if expected.error is ModelFailed else ["response_finished"]
    between = [event for name in expected.events for event in (["model_request", *ending] if name == "M" else [name])]
    requests = expected.events.count("M")
    checks = {
        "expected_error": error is None if expected.error is None else type(error) is expected.error,
        "recorded_error": request.error == (expected.error.__name__ if expected.error else None),
        "commit_outcome": request.committed == ("committed" in expected.events),
        "ordering": list(request.events) == ["lease_acquired", "load", *between, "lease_released"],
        "no_model_retry": request.events.count("model_request") == requests,
        "cleanup": host.store.lease_token is None,
        "stream_cleanup": request.events.count("stream_closed") == requests * stream,
        "notification": request.notified == (scenario == "after_save"),
    }
    return checks | ({"lease_reached_save": host.store.token_reached_save} if scenario == "fenced" else {})


def _stored_checks(
    host: ReferenceRunner, scenario: str, before: AgentSession, settings: CellSettings
) -> dict[str, bool]:
    expected, (request,), store = EXPECTED[scenario], host.requests, host.store
    unchanged = store.get(request.source) == before.to_dict()
    saved = AgentSession.from_dict(
        store.get(request.destination if request.destination in store.documents else request.source)
    )
    if "committed" not in expected.events:
        return {"history_not_committed": not stored_messages(saved), "stored_snapshot_unchanged": unchanged}
    conversation, stack = [_REQUEST, "".join(_REPLY)], saved.state.get("maf_compaction", {})
    streak = stack.get("middleware", {}).get("value_free_streak")
    checks = {
        "history_committed": [message.text for message in stored_messages(saved)] == conversation,
        "compaction_state_committed": (stack.get("version"), streak) == (_STACK_VERSION, _PLANTED_STREAK),
        "host_state_retained": saved.state.get("host") == _HOST_VALUE,
    }
    if settings.history_mode == "replay":
        originals = saved.state.get(HISTORY, {}).get(ORIGINALS, [])
        checks["replay_archive_committed"] = [message.text for message in originals] == conversation
    if expected.error is None:
        checks["returned_saved_id"] = host.session.session_id == request.destination
    if scenario == "branch":
        checks["source_unchanged"] = unchanged
        checks["separate_ids"] = len(store.documents) == 2
        checks["branch_restores"] = saved.session_id == request.destination != request.source
    return checks
