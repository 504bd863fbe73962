"""Small logs whose every figure can be worked out by hand."""

import csv
import json
from datetime import UTC, datetime, timedelta
from pathlib import Path

START = datetime(2026, 9, 1, 9, tzinfo=UTC)
# USD per million tokens: input 2, reads 0.2, writes 2.5 or 4 for an hour, output 10.
CLAUDE = "claude-sonnet-5"
# Input 2.5, reads 0.25, output 15, and no fee for writes.
GPT = "gpt-5.4"


def call(at, tokens, cached, *, model=CLAUDE, hour=False, output=0, id="a", **columns):
    """A row of a usage table, `at` seconds after the start. Claude writes all that it does not read."""
    written = tokens - cached if "claude" in model else 0
    return {
        "conversation_id": id,
        "timestamp": "" if at is None else (START + timedelta(seconds=at)).isoformat(),
        "model": model,
        "input_tokens": tokens,
        "cached_tokens": cached,
        "written_tokens": written,
        "written_1h_tokens": written * hour,
        "output_tokens": output,
        "compacted": 0,
    } | columns


def table(*rows, name="usage.csv", without=()):
    with Path(name).open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, [key for key in rows[0] if key not in without], extrasaction="ignore")
        writer.writeheader()
        writer.writerows(rows)
    return name


def claude_code(*rows, name="session.jsonl", project="shop", tool=None):
    """The same rows as a Claude Code log, with text to match each size: the user's, or the result of a `tool`."""
    lines, size = [], 0
    for number, row in enumerate(rows):
        fresh = row["input_tokens"] - row["cached_tokens"] - row["written_tokens"]
        usage = {
            "input_tokens": fresh,
            "cache_read_input_tokens": row["cached_tokens"],
            "cache_creation_input_tokens": row["written_tokens"],
            "cache_creation": {
                "ephemeral_1h_input_tokens": row["written_1h_tokens"],
                "ephemeral_5m_input_tokens": row["written_tokens"] - row["written_1h_tokens"],
            },
            "output_tokens": row["output_tokens"],
        }
        question = f"Check parcel {number}. " + "The depot has it. " * ((row["input_tokens"] - size) // 6)
        size = row["input_tokens"]
        reply = {"id": f"msg_{name}_{number}", "model": row["model"], "usage": usage}
        said = [{"type": "text", "text": "It left today."}]
        if tool:
            said = [{"type": "tool_use", "id": f"t{number}", "name": tool, "input": {"file_path": f"src/{number}.py"}}]
            result = {"type": "tool_result", "tool_use_id": f"t{number - 1}", "content": question}
            question = [result] if number else f"Fix the {project}'s parcel check."
        for role, message in (("user", {"content": question}), ("assistant", {"content": said, **reply})):
            lines.append(
                {
                    "type": role,
                    "uuid": f"{name}-{len(lines)}",
                    "parentUuid": lines[-1]["uuid"] if lines else None,
                    "sessionId": row["conversation_id"],
                    "cwd": f"/home/dev/{project}",
                    "timestamp": row["timestamp"],
                    "message": {"role": role, **message},
                }
            )
    Path(name).write_text("".join(json.dumps(line) + "\n" for line in lines))
    return name


def own_agent(*rows, name="calls.jsonl", **first_line):
    """The same rows as a Recorder's log of format 1. A row's `line` has more keys for its line."""
    lines, size = [], 0
    for number, row in enumerate(rows):
        question = f"Check parcel {number}. " + "The depot has it. " * max((row["input_tokens"] - size) // 6, 0)
        size = row["input_tokens"]
        line = {
            "cachebench_recorder": 1,
            "conversation": row["conversation_id"],
            "time": datetime.fromisoformat(row["timestamp"]).timestamp(),
            "model": row["model"],
            "usage": {key: row[f"{key}_tokens"] for key in ("input", "cached", "written", "written_1h", "output")},
            "messages": [{"role": "user", "text": question}],
            "reply": [{"role": "assistant", "text": f"Parcel {number} left today."}],
        }
        lines.append(line | (first_line if not lines else {}) | row.get("line", {}))
    Path(name).write_text("".join(json.dumps(line) + "\n" for line in lines))
    return name
