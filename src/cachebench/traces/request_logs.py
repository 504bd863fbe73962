"""Link logged requests into conversations."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice

from cachebench.traces.builder import TraceBuilder
from cachebench.traces.model import Trace, TraceCall
from cachebench.traces.prompt_history import PromptHistory
from cachebench.traces.requests import LoggedRequest, Sent, prefix_keys

# A reply this long does not turn up in two conversations by chance.
_DISTINCT_CHARACTERS = 40
_JOBS_UNDER_ONE_ID = 20


def conversations_of(requests: Sequence[LoggedRequest], text: bool) -> Iterator[Trace]:
    """Yield the conversations that `requests` make up, in whatever order and however many files they came."""
    timed = all(request.call.time is not None for request in requests)
    index, seen = _Index(text), set()
    for request in sorted(requests, key=lambda one: one.call.time or 0) if timed else requests:
        if request.call.key is None or request.call.key not in seen:
            seen.add(request.call.key)
            index.place(request)
    names = Counter[str]()
    for conversation in index.conversations:
        trace = conversation.finished()
        names[trace.id] += 1
        trace.id += f"/{names[trace.id]}" if names[trace.id] > 1 else ""
        yield trace


class _Conversation:
    def __init__(self, request: LoggedRequest, text: bool) -> None:
        name = request.conversation or request.name or request.file
        self.builder = TraceBuilder(Trace(name, request.file, request.format, request.subagent), text)
        self.last = request
        self.replies: set[int] = set()
        """The keys of the replies so far."""
        self._history = PromptHistory(self.builder)
        self._said: list[Sent] = []
        """The last prompt, with its reply."""
        self._add(request, request.messages)
        self.replies.update(sent.key for sent in request.messages if sent.role == "assistant")

    def extend(self, request: LoggedRequest) -> None:
        held = bool(request.messages and self._said) and self._service_holds_history(request)
        self._add(request, self._said + request.messages if held else request.messages)

    def finished(self) -> Trace:
        trace = self.builder.trace
        trace.has_text = bool(self._said)
        if not trace.has_text:
            self.builder.note("calls logged without their prompts, which cannot be replayed", len(trace.calls))
            return trace
        self._history.finish()
        _find_replies(trace)
        if all(call.input is None for call in trace.calls):
            self._add_earlier_calls()
        return trace

    def _add(self, request: LoggedRequest, prompt: list[Sent]) -> None:
        builder, call = self.builder, request.call
        if prompt or request.instructions or request.tools:
            builder.sent_with(call, request.instructions, request.tools)
        if prompt:
            self._history.add(call, prompt, request.reply)
            self._said = [*prompt, request.reply] if request.reply else prompt
        else:
            builder.bill(call)
        if call.compacted:
            builder.note("recorded compactions undone, to replay the originals")
        if reply := request.reply or next((sent for sent in reversed(prompt) if sent.role == "assistant"), None):
            self.replies.add(reply.key)
        if request.remarks:
            builder.remarks.update(request.remarks)
        builder.trace.context_window = request.context_window or builder.trace.context_window
        self.last = request

    def _add_earlier_calls(self) -> None:
        """With no bill to match, the replies from before the log began are as much calls as the logged ones."""
        calls, messages = self.builder.trace.calls, self.builder.trace.messages
        start = next((call.reply for call in calls if call.reply is not None), len(messages))
        earlier = (place for place in range(1, start) if messages[place].role == "assistant")
        calls[:0] = [TraceCall(model=calls[0].model, reply=place) for place in earlier]

    def _service_holds_history(self, request: LoggedRequest) -> bool:
        """Whether a request has only its new messages: it says so, or has no reply although the prompt grew."""
        grew = (request.call.input or 0) > (self.last.call.input or 0) > 0 and self.last.reply is not None
        may_be = bool(request.follows) or request.messages[0].role == "tool" or grew
        return may_be and not any(sent.role == "assistant" for sent in request.messages)


class _Index:
    """Finds the conversation that a request continues, by what each conversation last sent and received."""

    def __init__(self, text: bool) -> None:
        self.text = text
        self.conversations: list[_Conversation] = []
        self._latest: dict[object, dict[_Conversation, None]] = {}
        self._keys: dict[_Conversation, list[object]] = {}

    def place(self, request: LoggedRequest) -> None:
        prefixes = prefix_keys([sent.key for sent in request.messages]) if request.messages else []
        linked = self._by_link(request) or (self._by_text(request, prefixes) if prefixes else None)
        if conversation := linked or self._by_id(request):
            conversation.extend(request)
            for key in self._keys[conversation]:
                del self._latest[key][conversation]
                if not self._latest[key]:
                    del self._latest[key]
        else:
            conversation = _Conversation(request, self.text)
            self.conversations.append(conversation)
        owner = request.conversation
        keys: list[object] = [("id", owner, request.agent), ("run", request.run, request.agent)]
        keys.append(("response", request.response_id))
        if request.messages:
            keys.append(("sent", owner, prefixes[-1]))
        if request.messages and request.reply:
            keys += [("answered", owner, hash((prefixes[-1], request.reply.key))), ("reply", owner, request.reply.key)]
        self._keys[conversation] = keys
        for key in keys:
            self._latest.setdefault(key, {})[conversation] = None

    def _by_link(self, request: LoggedRequest) -> _Conversation | None:
        if request.follows:
            return self._found(("response", request.follows), request)
        answers_tools = bool(request.messages) and request.messages[0].role == "tool"
        return self._found(("run", request.run, request.agent), request) if request.run and answers_tools else None

    def _by_text(self, request: LoggedRequest, prefixes: list[int]) -> _Conversation | None:
        owner, now = request.conversation, request.messages
        replies = [place for place, sent in enumerate(now) if sent.role == "assistant"]
        if replies and (found := self._found(("answered", owner, prefixes[replies[-1] + 1]), request)):
            return found
        if found := self._found(("sent", owner, prefixes[-1]), request):
            # The same request again is a retry, unless it is an opening that many conversations may share.
            return found if replies or owner or found.last.reply is None else None
        for place in reversed(range(1, len(now))):
            found = self._found(("answered", owner, prefixes[place + 1]), request)
            if found := found or self._found(("sent", owner, prefixes[place]), request):
                return found if now[place].role == "assistant" or found.last.reply is None else None
        if replies and (found := self._found(("reply", owner, now[replies[-1]].key), request)):
            same_question = replies[-1] > 0 and now[replies[-1] - 1].key == found.last.messages[-1].key
            return found if owner or same_question or now[replies[-1]].size >= _DISTINCT_CHARACTERS else None
        return None

    def _by_id(self, request: LoggedRequest) -> _Conversation | None:
        if request.conversation:
            # Other instructions under the same id are another job, such as writing a title or a summary.
            same = islice(
                reversed(self._latest.get(("id", request.conversation, request.agent), {})), _JOBS_UNDER_ONE_ID
            )
            return next((one for one in same if not request.messages or _same_job(one, request)), None)
        if request.messages or request.follows:
            return None
        if request.run and (found := self._found(("run", request.run, request.agent), request)):
            return found
        found = self._found(("id", None, request.agent), request)
        if found and not found.last.messages and (request.call.input or 0) > (found.last.call.input or 0) > 0:
            request.remarks["turns joined by their growing prompts, since the log has no conversation id"] += 1
            return found
        return None

    def _found(self, key: object, request: LoggedRequest) -> _Conversation | None:
        """Return the latest conversation under `key`, or rather one that is of the same run."""
        waiting = self._latest.get(key)
        if not waiting:
            return None
        same_run = self._latest.get(("run", request.run, request.agent), {}) if request.run else {}
        return next((one for one in same_run if one in waiting), None) or next(reversed(waiting))


def _same_job(conversation: _Conversation, request: LoggedRequest) -> bool:
    last = conversation.last
    if request.instructions == last.instructions and request.tools == last.tools:
        return True
    return request.tools == last.tools and any(sent.key in conversation.replies for sent in request.messages)


def _find_replies(trace: Trace) -> None:
    """Where a log leaves a reply out, the next prompt has it. Of calls with the same prompt, it is the last one's."""
    free = {place for place, message in enumerate(trace.messages) if message.role == "assistant"}
    free -= {call.reply for call in trace.calls}
    for call in reversed(trace.calls):
        if call.reply is None and call.prompt and isinstance(last := call.prompt[-1], range) and last.stop in free:
            free.remove(last.stop)
            call.reply, call.prompt = last.stop, None if call.prompt == (range(last.stop),) else call.prompt
