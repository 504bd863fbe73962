"""Read traces from files and folders, whatever their format, with each billed call once."""

from collections.abc import Callable, Iterator, Sequence
from itertools import takewhile
from os import PathLike
from pathlib import Path
from typing import Any

from cachebench.english import counted
from cachebench.errors import InputError
from cachebench.traces.descriptions import describe
from cachebench.traces.fields import clean, objects
from cachebench.traces.formats import Copy, Format, Found, Rank, all_formats, messages
from cachebench.traces.json_records import Warn
from cachebench.traces.logs import Log, opened
from cachebench.traces.model import Trace
from cachebench.traces.request_logs import conversations_of
from cachebench.traces.requests import MessagePool, Request
from cachebench.traces.snapshots import Snapshot, without_repeats
from cachebench.traces.usage import cache_tokens, with_inner_calls

SUFFIXES = (".json", ".jsonl", ".ndjson", ".traj", ".csv", ".tsv", ".parquet")

type Progress = Callable[[int, int], None]

_RECORDS_TO_RECOGNISE = 200
_STRAYS_NAMED = 5


def read_traces(
    paths: Sequence[str | PathLike[str]], warn: Warn, text: bool = True, progress: Progress | None = None
) -> Iterator[Trace]:
    """Yield each conversation. Without `text`, only its calls are read. `progress` gets the bytes read, and in all.

    A file that was named must be a trace. In a folder, one that is not gets a warning.
    """
    calls_seen: set[int] = set()
    any_trace = False
    for trace in _conversations(_found_in(paths, warn, text, progress), text):
        if _keep_new_calls(trace, calls_seen):
            any_trace = True
            yield _finished(trace, text)
    if not any_trace:
        raise InputError(f"No conversation was found in {', '.join(map(str, paths[:3]))}.")


def _found_in(
    paths: Sequence[str | PathLike[str]], warn: Warn, text: bool, progress: Progress | None
) -> Iterator[Found]:
    files: dict[Path, Path] = {}
    named = set(map(Path, paths))
    for file in (file for given in paths for file in _files(Path(given), warn)):
        files.setdefault(file.resolve(), file)
    sizes = [file.stat().st_size if file.is_file() else 0 for file in files.values()]
    formats, pool, done, total, strays = all_formats(), MessagePool(text), 0, sum(sizes), 0
    for file, size in zip(files.values(), sizes, strict=True):
        found: list[Found] | None
        try:
            with opened(file, pool, warn) as log:
                found = _read(log, formats)
        except InputError as error:
            if file in named or len(files) == 1:
                raise
            found, strays = None, strays + 1
            if strays <= _STRAYS_NAMED:
                warn(f"Left out a file. {error}")
        if found == [] and file in named:
            warn(f"{file} has no call to a model.")
        yield from found or ()
        done += size
        if progress:
            progress(done, total)
    if strays > _STRAYS_NAMED:
        warn(f"Left out {counted(strays - _STRAYS_NAMED, 'more file')} that could not be read as a trace.")


def _files(path: Path, warn: Warn) -> list[Path]:
    if not path.is_dir():
        return [path]
    inside = [file for file in path.rglob("*") if file.is_file() and not file.name.startswith(".")]
    # A folder's own files come before its subfolders', where a sub-agent may repeat its caller's calls.
    inside.sort(key=lambda file: (file.parent, file.name))
    traces = [file for file in inside if file.suffix.lower() in SUFFIXES]
    if not traces:
        raise InputError(f"{path} holds no file that ends in {', '.join(SUFFIXES)}.")
    if others := [file for file in inside if file.suffix.lower() not in SUFFIXES]:
        warn(f"Left out {counted(len(others), 'file')} in {path} not named like a trace, such as {others[0].name}.")
    return traces


def _read(log: Log, formats: Sequence[Format]) -> list[Found]:
    """Read a file whole or not at all."""
    try:
        chosen = _format_of(log, formats)
        log.format = chosen.name
        found = list(chosen.read(log))
    except InputError as error:
        raise error if log.file in str(error) else InputError(f"{log.file}: {error}.") from None
    if not found and chosen.rank > Rank.OWN_RECORDS:
        if not log.opening:
            raise InputError(f"No conversation was found in {log.file}, which has no rows or entries.")
        held = _describe(log.opening[0] if len(log.opening) == 1 else log.opening)
        raise InputError(
            f"No conversation was found in {log.file}, which holds {clean(held)}: "
            "give messages that have a role and content, or a log in one of the known formats."
        )
    return found


def _format_of(log: Log, formats: Sequence[Format]) -> Format:
    """A file that no format recognises is searched for plain messages, which may lie deeper than was looked."""
    for rank in Rank:
        asked = [one for one in formats if one.rank == rank]
        for value in log.preview(_RECORDS_TO_RECOGNISE):
            for record in objects([value]) or objects(value)[:_RECORDS_TO_RECOGNISE]:
                if chosen := next((one for one in asked if one.recognises(record)), None):
                    return chosen
    return messages.FORMAT


def _describe(document: Any) -> str:
    if isinstance(document, dict):
        return f"an object with the keys {', '.join(f'{key:.40}' for key in list(document)[:12]) or '(none)'}"
    if isinstance(document, list):
        return f"a list that begins with {_describe(document[0]):.600}" if document else "an empty list"
    return f"the value {document!r:.40}"


def _conversations(found: Iterator[Found], text: bool) -> Iterator[Trace]:
    """Pass on whole conversations as they come. The rest can be put together only when every file is read."""
    copies: list[Trace] = []
    requests: list[Request] = []
    snapshots: list[Snapshot] = []
    subagents = set()
    for one in found:
        if isinstance(one, Trace):
            subagents.add(one.id if one.subagent else None)
            yield one
        elif isinstance(one, Copy):
            copies.append(one.trace)
        elif isinstance(one, Request):
            requests.append(one)
        else:
            snapshots.append(one)
    yield from without_repeats(snapshots)
    yield from conversations_of(requests, text)
    yield from (trace for trace in copies if not (trace.subagent and trace.id in subagents))


def _keep_new_calls(trace: Trace, seen: set[int]) -> bool:
    """Drop the calls that an earlier conversation had. Return whether anything of its own is left."""
    new = [call for call in trace.calls if call.key not in seen]
    if repeats := len(trace.calls) - len(new):
        trace.resumes = next(reversed(list(takewhile(lambda call: call.key in seen, trace.calls))), None)
        trace.remarks["calls counted in another file, which this one repeats"] += repeats
        trace.calls = new
    seen.update(call.key for call in new if call.key is not None)
    return bool(new) or not repeats


def _finished(trace: Trace, text: bool) -> Trace:
    describe(trace)
    trace.calls = with_inner_calls(trace.calls)
    for call in trace.calls:
        usage = call.usage
        if usage.input is not None and cache_tokens(call) > usage.input:
            trace.remarks["cache counts left out, being larger than their prompts"] += 1
            call.usage = usage._replace(cached=None, written=None, written_1h=None)
        elif usage.written_1h and usage.written_1h > (usage.written or 0):
            call.usage = usage._replace(written_1h=usage.written or 0)
    # An audit's findings quote the prompts, in a log that has them call by call.
    if not text and all(call.prefix_changed is None for call in trace.calls):
        trace.messages, trace.instructions, trace.tools, trace.prompt_times = [], None, (), {}
        for call in trace.calls:
            call.reply = call.instructions = call.tools = None
    trace.remarks = +trace.remarks
    return trace
