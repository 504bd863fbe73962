"""Time `cachebench audit` beside claude-cache-audit, which is installed by name and run as a black box.

Usage: make bench-audit SESSIONS=FOLDER

The Claude Code logs in FOLDER/claude-code are copied with fresh ids until they make 400 MB.
"""

import json
import os
import platform
import re
import sys
import tempfile
from itertools import count
from pathlib import Path

from benchmarks.speed import OURS, ROOT, installed, timed

RESULTS = ROOT / "benchmarks/results/audit-speed.json"
PEER = "claude-cache-audit==0.1.0"
MEGABYTES = (100, 400)
RUNS = 5

# The last four characters of a session's, line's, message's, request's or tool call's id.
ID_ENDS = re.compile(rb"(\b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{8}|\b(?:msg|req|toolu)_\w{12,})\w{4}\b")


def copy_until(megabytes: int, originals: list[Path], projects: Path) -> None:
    """Add copies, each of which a reader must take for new sessions."""
    for copy in count(len(list(projects.glob("*")))):
        if sum(file.stat().st_size for file in projects.glob("*/*")) >= megabytes * 10**6:
            return
        (project := projects / f"project-{copy}").mkdir(parents=True)
        for original in originals:
            (project / f"{copy}-{original.name}").write_bytes(ID_ENDS.sub(rb"\g<1>%04x" % copy, original.read_bytes()))


def main(sessions: Path) -> None:
    originals = sorted((sessions / "claude-code").glob("*.jsonl"))
    if not originals:
        sys.exit(f"{sessions / 'claude-code'} has no logs.")
    sizes = []
    with tempfile.TemporaryDirectory() as temporary, installed(PEER) as programs:
        folder = Path(temporary)
        projects, home = folder / "logs/projects", folder / "empty-home"
        home.mkdir()
        # Both may keep their bytecode, as they would once installed.
        variables = {"HOME": str(home), "CLAUDE_CONFIG_DIR": "", "PYTHONDONTWRITEBYTECODE": ""}
        commands = {
            "cachebench": [OURS, "audit", str(projects)],
            "claude-cache-audit": [f"{programs}/claude-cache-audit", "--all", "--config-dir", str(projects.parent)],
        }
        for megabytes in MEGABYTES:
            copy_until(megabytes, originals, projects)
            # The two take turns, so that a busy spell of the machine slows both.
            rounds = [{name: timed(command, **variables) for name, command in commands.items()} for _ in range(RUNS)]
            medians = {
                name: sorted((one[name] for one in rounds), key=lambda run: run["cpu_seconds"])[RUNS // 2]
                for name in commands
            }
            files = list(projects.glob("*/*"))
            ratio = medians["cachebench"]["cpu_seconds"] / medians["claude-cache-audit"]["cpu_seconds"]
            size = {"megabytes": round(sum(file.stat().st_size for file in files) / 10**6), "files": len(files)}
            sizes.append(size | medians | {"cpu_ratio": round(ratio, 2)})
            print(sizes[-1], flush=True)
    machine = f"{os.cpu_count()} {platform.machine()} cores, {platform.system()}, Python {platform.python_version()}"
    RESULTS.write_text(json.dumps({"machine": machine, "peer": PEER, "sizes": sizes}, indent=1) + "\n")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
