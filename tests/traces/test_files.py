"""Logs as they lie on a disk or in a bucket: compressed, rotated, linked, and many."""

import bz2
import gc
import gzip
import lzma
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import fsspec
import pytest

import cachebench
from cachebench.errors import InputError
from tests.traces.layouts import lines
from tests.traces.logs import LOGS, calls_of, claude_lines
from tests.traces.reading import inputs, read, read_paths, texts

CALLS = calls_of(("Where?", "In Oslo.", "Oslo."), ("When?", "At noon."), ("Why?", "For lunch."))
SESSION = lines(claude_lines(CALLS))
BILLED = [1000, 2000, 3000, 4000]


def zstd(content):
    return pytest.importorskip("backports.zstd" if sys.version_info < (3, 14) else "compression.zstd").compress(content)


COMPRESSORS = {"gz": gzip.compress, "zst": zstd, "bz2": bz2.compress, "xz": lzma.compress}


def folder(name, files):
    for file, content in files.items():
        Path(name, file).parent.mkdir(parents=True, exist_ok=True)
        Path(name, file).write_bytes(content if isinstance(content, bytes) else content.encode())
    return name


@pytest.mark.parametrize("suffix", COMPRESSORS)
def test_a_compressed_log_is_read_whole_or_refused(suffix):
    packed = COMPRESSORS[suffix](SESSION.encode())
    (trace,), told = read_paths(folder("logs", {f"s.jsonl.{suffix}": packed}), text=False)
    assert (inputs(trace), told) == (BILLED, "")
    for damaged in (packed[:-20], packed[:40] + bytes(20) + packed[60:]):
        with pytest.raises(InputError, match=rf"s\.jsonl\.{suffix} (is compressed, and is cut short|cannot be read)"):
            read(f"s.jsonl.{suffix}", damaged)


def test_a_log_beside_its_compressed_copy_counts_once():
    traces, _ = read_paths(folder("logs", {"s.jsonl": SESSION, "s.jsonl.gz": gzip.compress(SESSION.encode())}))
    assert list(map(inputs, traces)) == [BILLED]


@pytest.mark.parametrize("marks", [(".10", ".2", ".1"), (".2026-10-30", ".2026-10-31", ".2026-11-01")])
def test_the_parts_of_a_rotated_log_are_one_log_from_the_oldest(marks):
    rows = SESSION.splitlines(keepends=True)
    oldest, older, last = (f"s.jsonl{mark}" for mark in marks)
    parts = {f"{oldest}.gz": gzip.compress("".join(rows[:3]).encode()), older: "".join(rows[3:7])}
    (trace,), told = read_paths(folder("logs", parts | {last: "".join(rows[7:]), "s.jsonl": ""}))
    (whole,), told_of_whole = read("whole.jsonl", SESSION)
    assert (inputs(trace), texts(trace), told) == (BILLED, texts(whole), told_of_whole)


def test_links_are_followed_once_and_a_broken_one_is_warned_of():
    folder("elsewhere", {"s.jsonl": SESSION})
    Path("logs").mkdir()
    for link, target in {"a": "../elsewhere", "b": "../elsewhere", "up": ".", "loop.jsonl": "loop.jsonl"}.items():
        Path("logs", link).symlink_to(target)
    (trace,), told = read_paths("logs")
    assert (trace.file, inputs(trace)) == ("logs/a/s.jsonl", BILLED)
    assert "loop.jsonl cannot be read" in told
    with pytest.raises(InputError, match=r"loop\.jsonl cannot be read"):
        read_paths("logs/loop.jsonl")


def test_a_bucket_is_read_by_its_url(tmp_path):
    url = f"memory://{tmp_path.name}"
    fsspec.filesystem("memory").pipe(f"{url}/day/s.jsonl.gz", gzip.compress(SESSION.encode()))
    for given in (url, f"{url}/day/s.jsonl.gz"):
        assert list(map(inputs, read_paths(given)[0])) == [BILLED]
    with pytest.raises(InputError, match="missing cannot be read"):
        read_paths(f"{url}/missing")


def test_a_database_is_refused_with_the_way_to_record():
    with closing(sqlite3.connect("session.db")) as database:
        database.execute("CREATE TABLE agent_messages (session_id, message_data)")
    with pytest.raises(InputError, match=r"session\.db is a SQLite database.*cachebench proxy --record"):
        read_paths("session.db")


def test_an_audit_turns_the_garbage_collector_on_again_after_a_refusal():
    with pytest.raises(InputError):
        cachebench.audit("missing.jsonl")
    assert gc.isenabled()


ON_ALL_CORES = """
import os
from cachebench.traces import reading

def read():
    told = []
    return list(reading.read_traces(["logs"], told.append, text=False)), told

alone, forks = read(), []
reading._BATCH_BYTES, os.cpu_count = 1, lambda: 2
os.register_at_fork(before=lambda: forks.append(1))
assert read() == alone
print(len(forks), len(alone[0]), len(alone[1]))
"""


def test_several_processes_read_what_one_does():
    files = {f"{name}.json": written(records(CALLS)) for name, (_, records, written) in LOGS.items()}
    folder("logs", files | {"copy.jsonl": SESSION + "{torn", "stray.json": "{}"})
    # A process that has other threads, as this one may, does not fork.
    printed = subprocess.run([sys.executable, "-c", ON_ALL_CORES], capture_output=True, text=True, check=True).stdout
    forks, traces, warnings = map(int, printed.split())
    assert (forks, warnings) == (2, 2)
    assert traces > 10
