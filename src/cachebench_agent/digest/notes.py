"""Write a cut's digest, as a colleague would write a handover. Nothing is reworded: every line is a quotation."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import chain

from cachebench_agent.digest import quoting
from cachebench_agent.digest.actions import actions_of
from cachebench_agent.digest.cut import Cut
from cachebench_agent.digest.history import History
from cachebench_agent.digest.relevance import Relevance, is_change, is_state
from cachebench_agent.digest.selection import Allowance, Selection
from cachebench_agent.digest.sources import DETAILED_CHARACTERS, Frames, Removals, Source
from cachebench_agent.digest.transcript import Entry, encodable, entries_of

# Details are looked for in the text that is new since the last cut, and in what that cut quoted. So the time that a
# cut takes follows what is new. No less and no more of the newest text than this is searched. The user's words, the
# plan and the ledger come from the whole conversation.
_LEAST_SEARCHED_CHARACTERS, _MOST_SEARCHED_CHARACTERS = 200_000, 500_000


def write_digest(
    history: History,
    cut: Cut,
    allowance: Allowance,
    count: Callable[[str], int],
    last_cut: Cut | None,
    *,
    can_fetch: bool,
) -> Cut:
    """Return the cut with the text that stands for the messages which it removes."""
    sources, request = _sources(entries_of(history.dialogue[: cut.made_from]), last_cut), cut.request(history)
    old = [source for source in sources if source.entry.place < cut.tail and source.entry.place not in request]
    relevance = Relevance(sources)
    selection = Selection(old, relevance, count)
    for source in set(sources).difference(old):
        selection.note_visible(source)
    asked = [source.entry.number for source in sources if source.entry.place in request]
    current = [f"#{number} user: {quoting.CURRENT_REQUEST}" for number in asked[:1]]
    opening = quoting.notes_opening(can_fetch=can_fetch)
    request_number = asked[0] if asked and old and old[-1].entry.number > asked[0] else None
    tail_number = next((source.entry.number for source in sources if source.entry.place >= cut.tail), None)
    longest_closing = quoting.closing(len(old), request_number, tail_number)
    frame = sum(map(count, (quoting.WORDS_OPENING, opening, quoting.STATE, quoting.STEPS, longest_closing, *current)))
    selection.fill([excerpt for source in old for excerpt in relevance.excerpts(source)], allowance.less(frame))
    last_edit = max((one.entry.number for one in sources if one.action and one.action.edits_files), default=0)

    def quoted(source: Source) -> str:
        remark = quoting.remark_on(source, relevance.answers, selection.alike.get(source, ()), last_edit)
        return quoting.quoted(source, selection.kept[source], remark)

    # Costs were reckoned line by line. Should the whole count more, the least valuable excerpts go.
    while kept := [source for source in old if source in selection.kept]:
        words = [quoted(source) for source in kept if source.entry.kind == "user"]
        state = [source for source in kept if source.action and is_state(source.action)]
        steps = [source for source in kept if source.entry.kind != "user" and source not in state]
        sections = [
            [title, *map(quoted, own)] for title, own in ((quoting.STATE, state), (quoting.STEPS, steps)) if own
        ]
        user_words = "\n".join([quoting.WORDS_OPENING, *words, *current])
        listed = {number for source in kept for number in (source.entry.number, *selection.alike.get(source, ()))}
        unlisted = sum(source.entry.number not in listed for source in old if is_change(source.action))
        lines = [opening, *chain(*sections), quoting.closing(unlisted, request_number, tail_number)]
        notes = "\n".join(filter(None, lines)) if sections or unlisted else ""
        if (excess := count(user_words) + count(notes) - allowance.most) <= 0:
            detailed = [source.entry.number for source in kept if source.is_detailed]
            return replace(cut, user_words=encodable(user_words), notes=encodable(notes), quoted=detailed)
        selection.give_up(excess)
    return cut


def _sources(entries: Sequence[Entry], last_cut: Cut | None) -> list[Source]:
    detailed, new_from = (set(last_cut.quoted), last_cut.tail) if last_cut else (set(), 0)
    searched = 0
    for entry in reversed(entries):
        if searched >= (_MOST_SEARCHED_CHARACTERS if entry.place >= new_from else _LEAST_SEARCHED_CHARACTERS):
            break
        detailed.add(entry.number)
        searched += sum(min(len(text), DETAILED_CHARACTERS) for text in (entry.text, *entry.long_arguments.values()))
    actions = actions_of(entries)
    frames = Frames(action.entry for number, action in actions.items() if number in detailed)
    removals = Removals(actions)
    return [Source(one, actions.get(one.number), one.number in detailed, frames, removals) for one in entries]
