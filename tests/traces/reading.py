"""Read traces from content that a test has just made."""

from pathlib import Path

from cachebench.traces.reading import read_traces


def read(name, content, **options):
    """Return the traces, and everything that the user would be told about them."""
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_paths(name, **options)


def read_paths(*paths, **options):
    warnings = []
    traces = list(read_traces(paths, warnings.append, **options))
    remarks = [f"{remark} ({count})" for trace in traces for remark, count in trace.remarks.items()]
    return traces, " ".join(warnings + remarks)


def texts(trace):
    return [message.text for message in trace.messages]


def inputs(trace):
    return [call.input for call in trace.calls]
