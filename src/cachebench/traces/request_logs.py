"""Link logged requests into conversations."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice

from cachebench.traces.builder import TraceBuilder
from cachebench.traces.model import Trace, TraceCall
from cachebench.traces.requests import Request, Sent, prefix_keys

# A history that lost more than this share of its text was compacted, and not just edited.
_COMPACTED_SHARE = 0.1
# A reply this long does not turn up in two conversations by chance.
_DISTINCT_CHARACTERS = 40
_JOBS_UNDER_ONE_ID = 20


def conversations_of(requests: Sequence[Request], text: bool) -> Iterator[Trace]:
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
    def __init__(self, request: Request, text: bool) -> None:
        trace = Trace(request.conversation or request.name, request.file, request.format, request.subagent)
        self.builder = TraceBuilder(trace, text)
        self.last = request
        self.history: list[Sent] = []
        self._has_prompts = False
        self._record(request, request.messages)

    def extend(self, request: Request) -> None:
        """Add a request: its call, and those of its messages that the conversation does not have yet."""
        before, now, last = self.last.messages, request.messages, self.last
        shared = next((n for n, (a, b) in enumerate(zip(before, now, strict=False)) if a.key != b.key), None)
        new: Sequence[Sent]
        if not now or not before or self._service_holds_history(request):
            new = now
        elif shared is None and len(now) >= len(before):
            request.call.prefix_changed, new = False, now[len(before) :]
            if last.reply and new and new[0].role == "assistant":
                # A client may rewrite a reply before it sends it back. What was sent is what was billed.
                self.history[-1], new = new[0], new[1:]
            elif last.reply:
                self._abandon_after(len(self.history) - 2)
            elif new and new[0].role == "assistant":
                last.call.reply = len(self.history)
        else:
            new = self._after_edit(request, len(now) if shared is None else shared)
        self._record(request, new)

    def finished(self) -> Trace:
        trace = self.builder.trace
        trace.messages = [sent.message for sent in self.history if sent.message and self._has_prompts]
        if all(call.input is None for call in trace.calls):
            self._add_earlier_calls()
        trace.has_text = self._has_prompts
        if not self._has_prompts:
            self.builder.note("calls logged without their prompts, which cannot be replayed", len(trace.calls))
        for call in () if trace.messages else trace.calls:
            call.reply = None
        return trace

    def _add_earlier_calls(self) -> None:
        """With no bill to match, the replies from before the log began are as much calls as the logged ones."""
        calls = self.builder.trace.calls
        start = next((call.reply for call in calls if call.reply is not None), len(self.history))
        earlier = (place for place in range(1, start) if self.history[place].role == "assistant")
        calls[:0] = [TraceCall(model=calls[0].model, reply=place) for place in earlier]

    def _after_edit(self, request: Request, shared: int) -> Sequence[Sent]:
        """Return what is new in a request that does not begin with the previous one."""
        before, now, call = self.last.messages, request.messages, request.call
        places = {sent.key: place for place, sent in enumerate(self.history) if sent.role == "assistant"}
        known = next((n for n in reversed(range(len(now))) if now[n].role == "assistant" and now[n].key in places), -1)
        follows_last_reply = known >= 0 and places[now[known].key] == len(self.history) - 1
        call.prefix_changed = True
        if not follows_last_reply and known >= 0 and known < shared and len(now) - known <= 2:
            self._abandon_after(places[now[known].key])
            return now[known + 1 :]
        replaced = _size(now[: max(known, 0)] if known >= 0 else now[:-1])
        if shared < len(before) - 1 and replaced < (1 - _COMPACTED_SHARE) * _size(before):
            self.builder.compaction()
        # Whatever stands before the last reply is old, or a summary of what is old.
        last_reply = next((n for n in reversed(range(len(now))) if now[n].role == "assistant"), len(now) - 2)
        return now[(known if follows_last_reply else last_reply) + 1 :]

    def _service_holds_history(self, request: Request) -> bool:
        """Whether a request has only its new messages: it says so, or has no reply although the prompt grew."""
        if request.follows or request.messages[0].role == "tool":
            return not any(sent.role == "assistant" for sent in request.messages)
        grew = (request.call.input or 0) > (self.last.call.input or 0) > 0
        return grew and self.last.reply is not None and not any(sent.role == "assistant" for sent in request.messages)

    def _abandon_after(self, place: int) -> None:
        del self.history[place + 1 :]
        for call in reversed(self.builder.trace.calls):
            if call.reply is not None and call.reply <= place:
                break
            if call.reply is not None:
                call.reply = None
                self.builder.abandoned()

    def _record(self, request: Request, new: Sequence[Sent]) -> None:
        self.history += new
        if request.reply:
            request.call.reply = len(self.history)
            self.history.append(request.reply)
        self.builder.bill(request.call)
        if request.messages or request.instructions or request.tools:
            self.builder.sent_with(request.call, request.instructions, request.tools)
        self.builder.remarks.update(request.remarks)
        self.builder.trace.context_window = request.context_window or self.builder.trace.context_window
        self._has_prompts = self._has_prompts or bool(request.messages)
        self.last = request


class _Index:
    """Finds the conversation that a request continues, by what each conversation last sent and received."""

    def __init__(self, text: bool) -> None:
        self.text = text
        self.conversations: list[_Conversation] = []
        self._latest: dict[object, dict[_Conversation, None]] = {}
        self._keys: dict[_Conversation, list[object]] = {}

    def place(self, request: Request) -> None:
        prefixes = prefix_keys(sent.key for sent in request.messages)
        if conversation := self._by_link(request) or self._by_text(request, prefixes) or self._by_id(request):
            conversation.extend(request)
            for key in self._keys[conversation]:
                del self._latest[key][conversation]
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

    def _by_link(self, request: Request) -> _Conversation | None:
        if request.follows:
            return self._found(("response", request.follows), request)
        answers_tools = bool(request.messages) and request.messages[0].role == "tool"
        return self._found(("run", request.run, request.agent), request) if request.run and answers_tools else None

    def _by_text(self, request: Request, prefixes: list[int]) -> _Conversation | None:
        owner, now = request.conversation, request.messages
        replies = [place for place, sent in enumerate(now) if sent.role == "assistant"]
        if replies and (found := self._found(("answered", owner, prefixes[replies[-1] + 1]), request)):
            return found
        if now and (found := self._found(("sent", owner, prefixes[-1]), request)):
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

    def _by_id(self, request: Request) -> _Conversation | None:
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

    def _found(self, key: object, request: Request) -> _Conversation | None:
        """Return the latest conversation under `key`, or rather one that is of the same run."""
        waiting = self._latest.get(key)
        if not waiting:
            return None
        same_run = self._latest.get(("run", request.run, request.agent), {}) if request.run else {}
        return next((one for one in same_run if one in waiting), None) or next(reversed(waiting))


def _same_job(conversation: _Conversation, request: Request) -> bool:
    last = conversation.last
    if request.instructions == last.instructions and request.tools == last.tools:
        return True
    replies = {sent.key for sent in conversation.history if sent.role == "assistant"}
    return request.tools == last.tools and any(sent.key in replies for sent in request.messages)


def _size(messages: Sequence[Sent]) -> int:
    return sum(sent.size for sent in messages)
