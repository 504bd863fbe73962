"""Read traces from files and folders, whatever their format, with each billed call once."""

import os
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from itertools import accumulate, chain, groupby, takewhile
from typing import Any

from cachebench.english import counted
from cachebench.errors import InputError
from cachebench.traces.descriptions import describe
from cachebench.traces.fields import clean, objects
from cachebench.traces.files import FoundLog, is_url, log_files
from cachebench.traces.formats import Format, Found, Rank, all_formats, messages
from cachebench.traces.json_records import Warn
from cachebench.traces.logs import Log
from cachebench.traces.model import Trace
from cachebench.traces.parallel import can_fork, in_processes
from cachebench.traces.request_logs import conversations_of
from cachebench.traces.requests import LoggedRequest, MessagePool
from cachebench.traces.snapshots import Snapshot, without_repeats
from cachebench.traces.usage import with_inner_calls

type Progress = Callable[[int, int], None]
# What a file holds, or why it cannot be read, with the warnings about it.
type _Outcome = tuple[list[Found] | InputError, list[str]]

_BATCH_BYTES = 8_000_000
_PROGRESS_STEPS = 100
_RECORDS_TO_RECOGNISE = 200
_STRAYS_NAMED = 5


def read_traces(
    paths: Sequence[str | os.PathLike[str]], warn: Warn, text: bool = True, progress: Progress | None = None
) -> Iterator[Trace]:
    """Yield each conversation. Without `text`, messages are kept only where the log has each call's whole prompt.

    A file that was named must be a trace. In a folder, one that is not gets a warning. `progress` gets the bytes
    read, and in all.
    """
    calls_seen: set[int] = set()
    any_trace = False
    for trace in _conversations(_found_in([os.fspath(path) for path in paths], warn, text, progress), text):
        if _keep_new_calls(trace, calls_seen):
            any_trace = True
            trace.calls, trace.remarks = with_inner_calls(trace.calls), +trace.remarks
            yield trace
    if not any_trace:
        raise InputError(f"No conversation was found in {', '.join(map(str, paths[:3]))}.")


def _found_in(paths: Sequence[str], warn: Warn, text: bool, progress: Progress | None) -> Iterator[Found]:
    files = log_files(paths, warn)
    all_formats()  # Raises here, since a plug-in that cannot be loaded is no fault of any one file.
    done, shown, total, strays = 0, 0, sum(file.size for file in files), 0
    with closing(_outcomes(files, text)) as outcomes:
        for file, (found, warnings) in zip(files, outcomes, strict=True):
            for warning in warnings:
                warn(warning)
            if isinstance(found, InputError):
                if file.named or len(files) == 1:
                    raise found
                if (strays := strays + 1) <= _STRAYS_NAMED:
                    warn(f"Left out a file. {found}")
            elif not found and file.named:
                warn(f"{file.parts[-1]} has no call to a model.")
            else:
                yield from found
            done += file.size
            if progress and done > shown and (done == total or done - shown >= total / _PROGRESS_STEPS):
                progress(shown := done, total)
    if strays > _STRAYS_NAMED:
        warn(f"Left out {counted(strays - _STRAYS_NAMED, 'more file')} that could not be read as a trace.")


def _outcomes(files: Sequence[FoundLog], text: bool) -> Generator[_Outcome]:
    """Read each file in turn. Text costs more to send between processes than to read, so only an audit uses them."""
    starts = accumulate((file.size for file in files), initial=0)
    by_batch = groupby(zip(starts, files, strict=False), lambda pair: pair[0] // _BATCH_BYTES)
    batches = [[file for _, file in batch] for _, batch in by_batch]
    if not text and len(batches) > 1 and can_fork() and not any(is_url(file.parts[0]) for file in files):
        for outcomes in in_processes(_read_batch, batches):
            yield from outcomes
    else:
        pool = MessagePool(text)
        yield from (_read_file(file, pool) for file in files)


def _read_batch(files: Sequence[FoundLog]) -> list[_Outcome]:
    pool = MessagePool(text=False)
    return [_read_file(file, pool) for file in files]


def _read_file(file: FoundLog, pool: MessagePool) -> _Outcome:
    warnings: list[str] = []
    try:
        with closing(Log(file.parts, pool, warnings.append)) as log:
            found = _read(log)
    except InputError as error:
        return error, warnings
    except RecursionError:
        return InputError(f"{file.parts[-1]} nests far too deeply to be a conversation."), warnings
    for one in found:
        if isinstance(one, Trace):
            _finish(one, pool.text)
    return found, warnings


def _read(log: Log) -> list[Found]:
    """Read a file whole or not at all."""
    try:
        chosen = _format_of(log)
        log.format = chosen.name
        found = [one for one in chosen.read(log) if not isinstance(one, Trace) or one.calls]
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


def _format_of(log: Log) -> Format:
    """A file that no format recognises is searched for plain messages, which may lie deeper than was looked."""
    for rank in Rank:
        asked = [one for one in all_formats() if one.rank == rank]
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
    requests: list[LoggedRequest] = []
    snapshots: list[Snapshot] = []
    subagents = set()
    for one in found:
        if isinstance(one, LoggedRequest):
            requests.append(one)
        elif isinstance(one, Snapshot):
            snapshots.append(one)
        elif one.is_copy:
            copies.append(one)
        else:
            subagents.add(one.id if one.subagent else None)
            yield one
    for trace in chain(without_repeats(snapshots), conversations_of(requests, text)):
        _finish(trace, text)
        yield trace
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


def _finish(trace: Trace, text: bool) -> None:
    """Make the counts agree with each other, and without `text` keep only what an audit needs of the messages."""
    describe(trace)
    for call in trace.calls:
        usage = call.usage
        if usage.input is not None and (usage.cached or 0) + (usage.written or 0) > usage.input:
            trace.remarks["cache counts left out, being larger than their prompts"] += 1
            call.usage = usage._replace(cached=None, written=None, written_1h=None)
        elif usage.written_1h and usage.written_1h > (usage.written or 0):
            call.usage = usage._replace(written_1h=usage.written or 0)
    # An audit's findings quote the prompts, in a log that has them call by call.
    if not text and all(call.prefix_changed is None for call in trace.calls):
        trace.messages, trace.instructions, trace.tools, trace.prompt_times = [], None, (), {}
        for call in trace.calls:
            call.reply = call.instructions = call.tools = None
