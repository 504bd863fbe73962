"""Compare Digest with its rivals, at its own cuts and sizes, on real sessions and generated chats.

Usage: make bench-strategies SESSIONS="folder ..."
With ARGS="--half choose", one half is printed and nothing is stored. Change Digest by that half alone.
"""

import argparse
import json
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from benchmarks import rivals
from benchmarks.playing import MEASURES, MISLEADING, Played, play
from benchmarks.sessions import HALVES, Session, sessions_in
from benchmarks.tables import RESULTS
from cachebench.scoring.originals import call_text

HALF_ROOM = 0.5
# With twice the conversation's peak, nothing has to act, so Digest cuts only where that pays.
ALL_ROOM = 2.0


def same_size(session: Session, room: float, rows: list[str]) -> dict[str, Played]:
    ours = play(session, rivals.digest(session, session.budget(room)))
    wanted = {name: shorten for name, shorten in rivals.AT_SAME_SIZE.items() if name in rows}
    others = {name: play(session, rivals.at_same_size(session, shorten, ours.cuts)) for name, shorten in wanted.items()}
    # A rival may have had nothing to drop at one of Digest's cuts. The same calls are at risk for it all the same.
    for other in others.values():
        for measure in MEASURES:
            getattr(other.scorer, measure).at_risk = getattr(ours.scorer, measure).at_risk
    return {"none": play(session, lambda call: call.history), "digest": ours, **others}


def across_settings(session: Session) -> dict[str, Played]:
    budget = session.budget(HALF_ROOM)
    return {
        f"{name}|{json.dumps(settings)}": play(session, strategy(session, budget, **settings))
        for name, (strategy, grid) in rivals.SETTINGS.items()
        for settings in grid
    }


def measured(session: Session, half: str) -> dict:
    """Return one session's figures. Only the reported coding sessions are played with every setting and room."""

    def figures(rows: dict[str, Played], room: float) -> dict:
        return {name: dict(+played.figures(session.budget(room))) for name, played in rows.items()}

    result = {"name": session.name.partition("#")[0], "kind": session.kind, "half": half}
    result["same_size"] = figures(same_size(session, HALF_ROOM, list(rivals.AT_SAME_SIZE)), HALF_ROOM)
    if (half, session.kind) == ("report", "coding"):
        result["all_room"] = figures(same_size(session, ALL_ROOM, list(rivals.AT_SAME_SIZE)), ALL_ROOM)
        result["settings"] = figures(across_settings(session), HALF_ROOM)
    return result


def store(folders: Sequence[Path]) -> None:
    from benchmarks import strategies_chart

    jobs = [(session, half) for half in reversed(HALVES) for session in sessions_in(folders, half)]
    with ProcessPoolExecutor(os.cpu_count()) as pool:
        lines = map(json.dumps, pool.map(measured, *zip(*jobs, strict=True)))
        (RESULTS / "strategies.json").write_text("[\n" + ",\n".join(lines) + "\n]\n")
    strategies_chart.draw()


def cases(session: Session, played: Played) -> Iterator[str]:
    for measure in MEASURES:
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
    lines = [f"\n{title}\n{'':16}{'steps':>17}{'edits':>17}{'plan':>17}  hidden mended stale tokens  cost over"]
    for name, row in rows.items():
        measures = "".join(f"{kept(row, measure):>17}" for measure in MEASURES)
        shares = "".join(f"{row[key] / control[key]:7.3f}" for key in ("tokens", "usd"))
        lines.append(f"{name:16}{measures}{''.join(f'{row[key]:7}' for key in MISLEADING)}{shares}{row['overflows']:4}")
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("sessions", type=Path, nargs="+", help="folders of agents' logs")
    parser.add_argument("--half", choices=HALVES, help="print this half, and store nothing; the other options need it")
    parser.add_argument("--only", default="", metavar="PATTERN", help="only sessions whose kind or name matches")
    parser.add_argument("--room", type=float, default=HALF_ROOM, help="the room for messages, as a share of their peak")
    parser.add_argument("--no-rivals", action="store_true", help="play only Digest")
    parser.add_argument("--lost", choices=["digest", *rivals.AT_SAME_SIZE], help="list the cases that this row lost")
    parser.add_argument("--prompts", type=Path, metavar="FOLDER", help="write Digest's prompt after each cut here")
    options = parser.parse_args()
    if missing := [str(folder) for folder in options.sessions if not folder.is_dir()]:
        parser.error(f"{missing[0]} is not a folder")
    if options.half:
        print_half(options)
    elif options.only or options.no_rivals or options.lost or options.prompts or options.room != HALF_ROOM:
        parser.error("these options need --half")
    else:
        store(options.sessions)


def print_half(options: argparse.Namespace) -> None:
    totals: dict[str, dict[str, Counter]] = defaultdict(lambda: defaultdict(Counter))
    for session in sessions_in(options.sessions, options.half):
        if not re.search(options.only, f"{session.kind} {session.name}"):
            continue
        rows = same_size(session, options.room, [options.lost] if options.no_rivals else list(rivals.AT_SAME_SIZE))
        for name, played in rows.items():
            totals[session.kind][name].update(played.figures(session.budget(options.room)))
        if options.lost:
            print(*(f"{case}\n" for case in cases(session, rows[options.lost])), sep="", end="")
        if options.prompts:
            write_prompts(options.prompts, session, rows["digest"])
    print(*(printed(kind, rows) for kind, rows in totals.items()), sep="\n")


if __name__ == "__main__":
    main()
