"""An extractive model: it obeys tool choice, and can only repeat values that are in its prompt."""

import json
import re
import zlib
from collections.abc import Sequence
from typing import NamedTuple

from cachebench.prompts.prompt import Prompt
from cachebench.prompts.tokens import Tokenizer
from cachebench.simulator.behaviour import ModelBehaviour
from cachebench.simulator.reading import USER, Note, notes_in, sources, written_out
from cachebench.simulator.summary_requests import summary_instruction
from cachebench.workloads.filler import Writer
from cachebench_agent.conversation import Message, ToolCall, ToolSpec

AUTO, NO_TOOL, ANY_TOOL = "auto", "none", "required"

# From terse to wordy. A model keeps to the manner of its earlier replies, and these show it which that was.
_OPENERS = ("Noted.", "Got it.", "Understood.", "Thanks, I have that.", "Thank you, I have read it.")
_NUMBER_WORDS = ("one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten")
_SENTENCE_LIMIT = re.compile(rf"\b(\d+|{'|'.join(_NUMBER_WORDS)}) sentences?\b", re.IGNORECASE)
_ASKS_FOR_FEW_WORDS = re.compile(r"at most \w+ words")
_ASKS_FOR_VALUES = re.compile(r"report every value")
_ASKS_ABOUT_ALL_TOOLS = re.compile(r"\b(lookups|tools|everything)\b")
_TOOL_NAME = re.compile(r"\b[a-z]+_\w+")
_ORDER = re.compile(r"\b(?:[Cc]all|[Uu]se|[Rr]un) (\w+)")
_TOKEN_TARGET = re.compile(r"about (\d[\d,]*) tokens")
_TOKENS_PER_SENTENCE = 50
_REQUEST_CHARACTERS = 500


class Reply(NamedTuple):
    text: str = ""
    calls: tuple[ToolCall, ...] = ()


class Model:
    def __init__(self, behaviour: ModelBehaviour, tokenizer: Tokenizer) -> None:
        self._behaviour = behaviour
        self._tokenizer = tokenizer

    def reply(self, prompt: Prompt, tool_choice: str) -> Reply:
        """Answer `prompt`. `tool_choice` is auto, none, required or a tool's name."""
        messages = prompt.messages
        asked_at = max((index for index, message in enumerate(messages) if message.role == "user"), default=-1)
        request = messages[asked_at].text if asked_at >= 0 else ""
        since = messages[asked_at + 1 :]
        if tool := _tool_to_call(prompt, tool_choice, request, since):
            return Reply(calls=(self._call(tool, messages, request),))
        if (instruction := summary_instruction(prompt)) is not None:
            return Reply(self._summary(instruction, messages))
        if "?" in request[:_REQUEST_CHARACTERS] and not since:
            return Reply(_answer(request, messages[:asked_at]))
        return Reply(self._acknowledgement(request, messages, since))

    def _call(self, tool: ToolSpec, messages: Sequence[Message], request: str) -> ToolCall:
        """Call `tool`. A tool that needs text is given a record of the earlier tool results."""
        arguments = {name: self._record(tool, messages) for name in tool.parameters.get("required", ())}
        call_id = f"call_{_checksum(tool.name, request, str(len(messages))):08x}"
        return ToolCall(call_id, tool.name, json.dumps(arguments))

    def _record(self, spec: ToolSpec, messages: Sequence[Message]) -> str:
        recorder, target = spec.name, _TOKEN_TARGET.search(spec.description)
        length = (
            int(target[1].replace(",", "")) * self._behaviour.length_share if target else self._behaviour.summary_tokens
        )
        results = [(message, tool) for message, tool in sources(messages) if message.role == "tool"]
        recorded = {note.value for note in notes_in(entry for entry in results if entry[1] == recorder)}
        others = [entry for entry in results if entry[1] != recorder]
        notes = [note for note in notes_in(others) if note.value not in recorded] or notes_in(others)
        kept = _share_of(notes, self._behaviour.record_share, "record")
        empty = [f"{tool}: no values" for message, tool in others if not notes_in([(message, tool)])]
        return self._with_prose("\n".join([written_out(kept), *empty]), [message for message, _ in others], length)

    def _summary(self, instruction: str, messages: Sequence[Message]) -> str:
        notes, length = notes_in(sources(messages)), self._behaviour.summary_tokens
        if limit := _SENTENCE_LIMIT.search(instruction):
            word = limit[1].lower()
            sentences = int(word) if word.isdigit() else _NUMBER_WORDS.index(word) + 1
            notes, length = notes[: sentences * self._behaviour.values_per_sentence], sentences * _TOKENS_PER_SENTENCE
        else:
            notes = _share_of(notes, self._behaviour.record_share, "summary")
        return self._with_prose(written_out(notes), [said for said in messages if said.role != "system"], length)

    def _with_prose(self, values: str, originals: Sequence[Message], length: float) -> str:
        """Fill up to `length` with the gist of `originals`, in at most a quarter of their size."""
        size = sum(self._tokenizer.count_tokens(message.text) for message in originals)
        gist = self._prose(f"{values}{size}", min(int(length) - self._tokenizer.count_tokens(values), size // 4))
        return f"{gist}\n{values}".strip() or "Nothing of note."

    def _acknowledgement(self, request: str, messages: Sequence[Message], since: Sequence[Message]) -> str:
        order = request[:_REQUEST_CHARACTERS]
        manner = _manner(messages, request)
        if _ASKS_FOR_FEW_WORDS.search(order):
            return _OPENERS[0] if len(_OPENERS[manner].split()) > 3 else _OPENERS[manner]
        own = {call.id for message in since for call in message.calls if call.arguments != "{}"}
        fetched = notes_in(entry for entry in sources(since) if entry[0].answers_call not in own)
        share = 1.0 if _ASKS_FOR_VALUES.search(order) else self._behaviour.echo_share
        repeated = written_out(_share_of(fetched, share, "echo"))
        lean = 2 * manner / (len(_OPENERS) - 1) - 1
        length = round(self._behaviour.reply_tokens * (1 + lean * self._behaviour.reply_spread))
        room = length - self._tokenizer.count_tokens(f"{_OPENERS[manner]} {repeated}")
        return f"{_OPENERS[manner]} {self._prose(request, room)}\n{repeated}".strip()

    def _prose(self, topic: str, tokens: int) -> str:
        return Writer(f"reply:{_checksum(topic)}", self._tokenizer).paragraph(tokens) if tokens > 0 else ""


def _tool_to_call(prompt: Prompt, tool_choice: str, request: str, since: Sequence[Message]) -> ToolSpec | None:
    tools = {tool.name: tool for tool in prompt.tools}
    if tool_choice == NO_TOOL or not tools:
        return None
    if tool_choice not in (AUTO, ANY_TOOL):
        return tools.get(tool_choice)
    called = {call.name for message in since for call in message.calls}
    ordered = (name for name in _ORDER.findall(request[:_REQUEST_CHARACTERS]) if name not in called)
    fallback = prompt.tools[0] if tool_choice == ANY_TOOL else None
    return next((tools[name] for name in ordered if name in tools), fallback)


def _answer(question: str, earlier: Sequence[Message]) -> str:
    """Quote from the sources that `question` names. A value without its source is of no use here."""
    notes = notes_in(sources(earlier))
    if not _ASKS_ABOUT_ALL_TOOLS.search(question):
        wanted = set(_TOOL_NAME.findall(question)) or {USER}
        notes = [note for note in notes if note.source in wanted]
    return written_out(notes) or "That is not in our conversation as I can see it."


def _manner(messages: Sequence[Message], request: str) -> int:
    for message in reversed(messages):
        if message.role == "assistant":
            for manner, opener in enumerate(_OPENERS):
                if message.text.startswith(f"{opener} "):
                    return manner
    return _checksum(request) % len(_OPENERS)


def _share_of(notes: list[Note], share: float, purpose: str) -> list[Note]:
    """Choose by the value itself, so that the same seed fares the same under every strategy."""
    return [note for note in notes if _checksum(purpose, note.value) % 1000 < share * 1000]


def _checksum(*texts: str) -> int:
    return zlib.crc32("\0".join(texts).encode(errors="replace"))
