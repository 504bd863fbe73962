"""Generate sample logs in Claude Code's format, for the demo and the docs' examples.

Usage: python scripts/sample_logs.py FOLDER

Nothing in them is real: no model wrote the text, and the usage comes from a plain five-minute timer. Their shape
follows real coding sessions: a hidden prefix, long tool loops, files read and then edited, and pauses between turns.
"""

import json
import random
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

START = datetime(2026, 9, 1, 9, tzinfo=UTC)
MODEL, LARGER_MODEL = "claude-sonnet-4-6", "claude-opus-4-6"
HIDDEN_PREFIX_TOKENS = 26_000
CHARACTERS_PER_TOKEN = 3.3
CACHE_LIFETIME = timedelta(minutes=5)

# Each session: its name, the day it began, and the minutes that the user took before each later turn.
SESSIONS = (
    ("refunds", 0, (2, 14, 1, 26, 8)),
    ("invoices", 3, (1, 3, 41)),
    ("shipping", 7, (9, 2, 12, 95, 7)),
    ("stock", 10, (2, 1)),
    ("coupons", 14, (18, 3, 7, 2)),
)
NOUNS = ("order", "invoice", "parcel", "customer", "payment", "address", "discount", "receipt", "carrier", "basket")
VERBS = ("load", "check", "merge", "settle", "reserve", "cancel", "price", "route", "split", "notify", "archive")
FIELDS = ("total", "status", "currency", "weight", "region", "quantity", "deadline", "balance", "priority", "channel")
RULES = (
    "Keep the public signatures as they are.",
    "Round money only at the very end.",
    "Do not touch the migrations.",
    "Every change needs a test.",
    "Log the failure, and do not retry.",
)


class Session:
    def __init__(self, name: str, day: int) -> None:
        self.name, self.random = name, random.Random(name)
        self.now = START + timedelta(days=day)
        self.model = MODEL
        self.lines: list[dict[str, object]] = []
        self.tokens = HIDDEN_PREFIX_TOKENS
        self.cached, self.last_call = 0, self.now
        self.files: dict[str, list[str]] = {}
        self.commits: list[tuple[str, str]] = []

    def turn(self) -> None:
        """Work on one ticket: search, read, edit, test, and report."""
        pick = self.random.choice
        ticket, noun = f"SHOP-{self.random.randint(1000, 9999)}", pick(NOUNS)
        self.user(f"Please fix {ticket}: the {pick(FIELDS)} of a {noun} is wrong after a retry. {pick(RULES)}")
        paths = [self.new_file() for _ in range(self.random.randint(2, 4))]
        hits = [f"{path}:{self.random.randint(1, 150)}:{pick(self.files[path]).splitlines()[0]}" for path in paths * 4]
        self.tool(f"I'll look for where a {noun} is handled.", "Grep", {"pattern": noun}, "\n".join(hits))
        for path in paths:
            numbered = enumerate("\n\n\n".join(self.files[path]).splitlines(), 1)
            self.tool("", "Read", {"file_path": path}, "\n".join(f"{number:6}\t{line}" for number, line in numbered))
        if self.commits:
            earlier, commit = pick(self.commits)
            words = f"This looks like {earlier}, so I'll see how that was fixed."
            self.tool(words, "Bash", {"command": f"git show --stat {commit}"}, " 3 files changed, 3 insertions(+)")
        # Later work goes back to files that were read in earlier turns, as real work does.
        edited = [pick(paths), *self.random.sample(sorted(self.files), 2)]
        for path in edited:
            self.edit(path)
            self.test(path, fails=path != edited[-1])
        self.commits.append((ticket, commit := self.hex(9)))
        self.tool("", "Bash", {"command": f"git commit -am 'Fix {ticket}'"}, f"[main {commit}] Fix {ticket}")
        summary = (
            f"{ticket} is fixed: a retry applied the change twice. I edited {', '.join(edited)}, and the tests pass."
        )
        self.reply([{"type": "text", "text": summary}])

    def new_file(self) -> str:
        path = f"shop/{self.name}/{self.random.choice(NOUNS)}_{self.random.choice(VERBS)}_{len(self.files)}.py"
        self.files[path] = [self.function() for _ in range(self.random.randint(14, 34))]
        return path

    def function(self) -> str:
        verb, (noun, other), (field, second) = (
            self.random.choice(VERBS),
            self.random.sample(NOUNS, 2),
            self.random.sample(FIELDS, 2),
        )
        return (
            f"def {verb}_{noun}_{field}({noun}, {other}, limit={self.random.randint(100, 99_999)}):\n"
            f'    """{verb.capitalize()} the {field} of the {noun}, given its {other}."""\n'
            f"    if {noun}.{second} is None or {other}.{field} > limit:\n"
            f'        raise {noun.capitalize()}Error("E{self.random.randint(1000, 9999)}", {noun}.id)\n'
            f"    {noun}.{field} += {other}.{field} * rates.{second}_factor({other}.{second})\n"
            f"    return store.save({noun}, reason={verb!r})"
        )

    def edit(self, path: str) -> None:
        functions = self.files[path]
        index = self.random.randrange(len(functions))
        old = functions[index]
        functions[index] = old.replace("    if ", "    ledger.skip_if_applied()\n    if ", 1)
        arguments = {"file_path": path, "old_string": old, "new_string": functions[index]}
        self.tool("This one is not safe to run twice.", "Edit", arguments, f"The file {path} has been updated.")

    def test(self, path: str, *, fails: bool) -> None:
        tests = path.replace("shop/", "tests/")
        names = [function[4 : function.index("(")] for function in self.files[path]]
        lines = [f"{tests}::test_{name} PASSED" for name in names]
        if fails:
            lines.append(f"FAILED {tests}::test_retry - AssertionError: order {self.hex(10)} was charged twice")
        self.tool("", "Bash", {"command": f"pytest -v {tests}"}, "\n".join(lines))

    def tool(self, words: str, name: str, arguments: dict[str, str], result: str) -> None:
        id = f"toolu_{self.hex(16)}"
        text = [{"type": "text", "text": words}] if words else []
        self.reply([*text, {"type": "tool_use", "id": id, "name": name, "input": arguments}])
        self.user([{"type": "tool_result", "tool_use_id": id, "content": result}])

    def user(self, content: object) -> None:
        self.tokens += size_of(content)
        self.add("user", {"role": "user", "content": content})

    def reply(self, content: list[dict[str, object]]) -> None:
        read = self.cached if self.now - self.last_call <= CACHE_LIFETIME else 0
        written, output = self.tokens - read - 3, size_of(content)
        usage = {
            "input_tokens": 3,
            "cache_read_input_tokens": read,
            "cache_creation_input_tokens": written,
            "cache_creation": {"ephemeral_5m_input_tokens": written, "ephemeral_1h_input_tokens": 0},
            "output_tokens": output,
        }
        self.cached, self.last_call = read + written, self.now
        self.tokens += output
        message = {"id": f"msg_{self.hex(16)}", "role": "assistant", "model": self.model, "content": content}
        self.add("assistant", message | {"usage": usage})

    def add(self, kind: str, message: dict[str, object]) -> None:
        self.now += timedelta(seconds=self.random.randint(2, 9))
        self.lines.append(
            {
                "type": kind,
                "uuid": self.hex(32),
                "parentUuid": self.lines[-1]["uuid"] if self.lines else None,
                "isSidechain": False,
                "sessionId": f"generated-{self.name}",
                "timestamp": f"{self.now:%Y-%m-%dT%H:%M:%SZ}",
                "message": message,
            }
        )

    def hex(self, digits: int) -> str:
        return f"{self.random.getrandbits(4 * digits):0{digits}x}"


def size_of(content: object) -> int:
    return round(len(json.dumps(content)) / CHARACTERS_PER_TOKEN)


def write_logs(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name, day, pauses in SESSIONS:
        session = Session(name, day)
        session.turn()
        for minutes in pauses:
            session.now += timedelta(minutes=minutes)
            if (name, minutes) == ("stock", 1):
                session.model, session.cached = LARGER_MODEL, 0
            session.turn()
        (folder / f"{name}.jsonl").write_text("".join(json.dumps(line) + "\n" for line in session.lines))


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    write_logs(Path(sys.argv[1]))
    print(f"Generated {len(SESSIONS)} sample sessions in {sys.argv[1]}. They are made up, and so is their usage.")
