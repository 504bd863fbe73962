"""Read traces from files and folders, whatever their format."""

from collections.abc import Callable, Iterator, Sequence
from os import PathLike

from cachebench.traces.files import read_recordings
from cachebench.traces.model import Trace, TraceCall

type Progress = Callable[[int, int], None]


def read_traces(
    paths: Sequence[str | PathLike[str]],
    warn: Callable[[str], None],
    text: bool = True,
    progress: Progress | None = None,
) -> Iterator[Trace]:
    """Yield each conversation. Without `text`, only its calls are read. `progress` gets bytes read, and in all."""
    for recording in read_recordings([str(path) for path in paths], warn):
        trace = Trace(recording.name, recording.name.partition("#")[0], "messages", tools=tuple(recording.tools))
        trace.remarks = recording.remarks
        for message, time, usage in recording.entries:
            if message.role == "system" and not trace.messages and trace.instructions is None:
                trace.instructions = message.text
                continue
            if message.role == "assistant":
                reply = len(trace.messages) if text else None
                trace.calls.append(TraceCall(time, recording.model, *(usage or ()), reply=reply))
            trace.messages += [message] if text else []
        yield trace
    if progress:
        progress(1, 1)
