"""Compare Digest with its rivals, at its own cuts and sizes, on real sessions and generated chats.

Usage: make bench-strategies SESSIONS="folder ..."
With ARGS="--half choose", one half is printed and nothing is stored. Change Digest by that half alone.
"""

import argparse
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

from benchmarks import rivals
from benchmarks.playing import Played, play
from benchmarks.sessions import HALVES, KINDS, Session, sessions_in
from cachebench.scoring.originals import call_text

MISLEADING = ("hidden_failure", "mended_failure", "replaced_text")


def same_size(session: Session, room: float, rows: list[str]) -> dict[str, Played]:
    ours = play(session, rivals.digest(session, session.budget(room)))
    wanted = {name: shorten for name, shorten in rivals.AT_SAME_SIZE.items() if name in rows}
    others = {name: play(session, rivals.at_same_size(session, shorten, ours.cuts)) for name, shorten in wanted.items()}
    # A rival may have had nothing to drop at one of Digest's cuts. The same calls are at risk for it all the same.
    for other in others.values():
        for measure in ("steps", "edits", "plan"):
            getattr(other.scorer, measure).at_risk = getattr(ours.scorer, measure).at_risk
    return {"none": play(session, lambda call: call.history), "digest": ours, **others}


def cases(session: Session, played: Played) -> Iterator[str]:
    for measure in ("steps", "edits", "plan"):
        for call, missing in getattr(played.scorer, measure).lost.items():
            yield f"{session.name} call {call} {measure}: {len(missing)} missing: {[each[:80] for each in missing[:4]]}"
    for call, found in played.scorer.misleading.values():
        action = f"{call_text(found.action.call)[:120]!r} gave {found.action.result.text[:100]!r}"
        yield f"{session.name} call {call} {found.kind}: {action}; the prompt has {found.shown[:200]!r}"


def write_prompts(folder: Path, session: Session, played: Played) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for length, prompt in played.cuts.items():
        text = "".join(message.rendered() for message in prompt if message.role != "system")
        (folder / f"{re.sub(r'\W+', '-', session.name)[:48]}-message-{length}.txt").write_text(text)


def printed(kind: str, rows: dict[str, Counter]) -> str:
    def kept(row: Counter, measure: str) -> str:
        at_risk, lost = max(row[f"{measure}_at_risk"], row[f"{measure}_lost"]), row[f"{measure}_lost"]
        return f"{100 - 100 * lost / at_risk:5.1f}% {f'-{lost}/{at_risk}':>9}" if at_risk else ""

    control = rows["none"]
    title = f"{kind}: {control['sessions']} sessions, {control['calls']} calls, {rows['digest']['cuts']} cuts"
    lines = [f"\n{title}\n{'':33}{'steps':>17}{'edits':>17}{'plan':>17}  hidden mended stale tokens  cost over"]
    for name, row in rows.items():
        measures = "".join(f"{kept(row, measure):>17}" for measure in ("steps", "edits", "plan"))
        shares = "".join(f"{row[key] / control[key]:7.3f}" for key in ("tokens", "usd"))
        lines.append(f"{name:33}{measures}{''.join(f'{row[key]:7}' for key in MISLEADING)}{shares}{row['overflows']:4}")
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("sessions", type=Path, nargs="+", help="folders of agents' logs")
    parser.add_argument("--half", choices=HALVES, default="choose", help="print this half")
    parser.add_argument("--only", default="", metavar="PATTERN", help="only sessions whose kind or name matches")
    parser.add_argument("--room", type=float, default=0.5, help="the room for messages, as a share of their peak")
    parser.add_argument("--no-rivals", action="store_true", help="play only Digest")
    parser.add_argument("--lost", metavar="ROW", help="list the cases that this row lost")
    parser.add_argument("--prompts", type=Path, metavar="FOLDER", help="write Digest's prompt after each cut here")
    options = parser.parse_args()
    totals: dict[str, dict[str, Counter]] = {kind: defaultdict(Counter) for kind in KINDS}
    for session in sessions_in(options.sessions, options.half):
        if not re.search(options.only, f"{session.kind} {session.name}"):
            continue
        rows = same_size(session, options.room, [] if options.no_rivals else list(rivals.AT_SAME_SIZE))
        for name, played in rows.items():
            totals[session.kind][name].update(played.figures(session.budget(options.room)))
        if options.lost:
            print(*(f"{case}\n" for case in cases(session, rows[options.lost])), sep="", end="")
        if options.prompts:
            write_prompts(options.prompts, session, rows["digest"])
    print(*(printed(kind, rows) for kind, rows in totals.items() if rows), sep="\n")


if __name__ == "__main__":
    main()
