"""Find the agent's to-do list in a history, and tell whether a prompt shows it whole and current."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from cachebench.scoring.actions import RecordedAction, parsed
from cachebench.scoring.originals import call_text
from cachebench.scoring.text import lowered, places, spaced
from cachebench.scoring.words import TextPlace
from cachebench_agent.conversation import Message

_STATUS_KEY = re.compile(r"status|state|estado|statut|done|completed?|checked", re.IGNORECASE)
_STATUS_FIELD = re.compile(rf"""(?:{_STATUS_KEY.pattern})["']?[:=] ?["']?([^,"'\n]+)""")
_TEXT_KEYS = ("content", "step", "title", "task", "text", "subject", "description")
_DONE = re.compile(
    r"\[x\]|[✓✔✅☑]|(?<!not )\b(?:done|completed?|finished|closed|cancell?ed|skipped|true"
    r"|erledigt|hecho|terminé|готово)\b|完了|完成"
)
_OPEN = re.compile(r"\[ ?\]|☐|\b(?:pending|in.progress|open|to.?do|not (?:done|started)|remaining|false)\b")
_CHECKBOX = re.compile(r"^\s*(?:[-*]|\d+\.) \[([ xX])\] (.+)", re.MULTILINE)
_RECORD_REACH = 400


class Item(NamedTuple):
    """`text`, `status` and `id` are in lower case. `id` is empty in a list without ids."""

    text: str
    status: str
    id: str = ""

    @property
    def is_done(self) -> bool:
        return bool(_DONE.search(self.status))


class TodoList(NamedTuple):
    """A to-do list as it stood after the message at `since`. It was last written out in full at `written_at`."""

    items: tuple[Item, ...]
    written_at: int
    since: int

    @property
    def is_open(self) -> bool:
        return not all(item.is_done for item in self.items)


def plans_in(history: Sequence[Message], actions: Sequence[RecordedAction]) -> list[TodoList]:
    """Return each state of the list, in order.

    A list is an argument made of records that each have a status and some words, or a reply's Markdown checklist.
    A call that gives an item's id and a status changes that item.
    """
    plans: list[TodoList] = []
    succeeded = {action.answered_at: action for action in actions if not action.failed}
    for position, message in enumerate(history):
        if message.role == "assistant" and len(boxes := _CHECKBOX.findall(message.text)) > 1:
            plans.append(
                TodoList(tuple(Item(_form(text), _form(f"[{box}]")) for box, text in boxes), position, position)
            )
        elif (action := succeeded.get(position)) and isinstance(arguments := parsed(action.call.arguments), dict):
            if items := next(filter(None, map(_items, arguments.values())), ()):
                plans.append(TodoList(items, action.called_at, position))
            elif plans and (items := _updated(plans[-1].items, arguments)) != plans[-1].items:
                plans.append(TodoList(items, plans[-1].written_at, position))
    return plans


def shows_plan(prompt: Sequence[Message], plan: TodoList) -> bool:
    """Whether every open item is there in full, and the last word on each item is right. Done items may be left out."""
    texts = [_form(text) for message in prompt for text in (message.text, *map(call_text, message.calls))]
    stated = {item: [status for text in texts for status in _statuses(item, text, plan)] for item in plan.items}
    last = {item: next((each for each in reversed(stated[item]) if each is not None), None) for item in plan.items}
    open_items = [item for item in plan.items if not item.is_done]
    if not all(any(item.text in text for text in texts) and last[item] is not True for item in open_items):
        return False
    # A done item with no status reads as open, unless the open ones are marked as such.
    open_are_marked = all(last[item] is False for item in open_items)
    done = (item for item in plan.items if item.is_done and stated[item])
    return all(last[item] or (last[item] is None and open_are_marked) for item in done)


def _statuses(item: Item, text: str, plan: TodoList) -> Iterator[bool | None]:
    """Yield, for each place that names `item`, whether it says done. None means that it does not say."""
    found = [(start, item.text) for start in places(item.text, text, whole_word=False)]
    # An id as short as "1" is everywhere, so it counts only as the value of a field.
    ids = re.finditer(rf"""id["']?[:=] ?["']?({re.escape(item.id)})\b""", text) if item.id else ()
    for start, name in sorted([*found, *((match.start(1), item.id) for match in ids)]):
        place = TextPlace(text, start, start + len(name))
        said = (_says_done(words.replace(item.text, ""), plan) for words in _surroundings(place))
        status = next((each for each in said if each is not None), None)
        # Other records have ids and statuses too, so an id counts only beside a status that this list uses.
        if name == item.text or any(each.status in next(_surroundings(place)) for each in plan.items):
            yield status


def _surroundings(place: TextPlace) -> Iterator[str]:
    """Yield the JSON record that holds `place`, or else its line and then its heading."""
    before = place.text[max(place.start - _RECORD_REACH, 0) : place.start]
    after = place.text[place.end : place.end + _RECORD_REACH]
    if before.rfind("{") > before.rfind("}") and "}" in after:
        record = before.rpartition("{")[2] + after.partition("}")[0]
        yield " ".join(_STATUS_FIELD.findall(record)) or record
    else:
        yield re.split(r"[\n;]", before)[-1] + " " + re.split(r"[\n;]", after)[0]
        yield place.heading


def _says_done(words: str, plan: TodoList) -> bool | None:
    """A list may have its own words for an open item, such as "waiting"."""
    if _DONE.search(words):
        return True
    return False if _OPEN.search(words) or any(item.status in words for item in plan.items) else None


def _items(value: object) -> tuple[Item, ...]:
    if not isinstance(value, list) or not all(isinstance(record, dict) and _status(record) for record in value):
        return ()
    items = tuple(Item(_form(_words(each)), _status(each), _form(str(each.get("id", "")))) for each in value)
    return items if all(item.text for item in items) else ()


def _updated(items: tuple[Item, ...], arguments: dict[str, Any]) -> tuple[Item, ...]:
    ids = {_form(str(value)) for key, value in arguments.items() if key.lower().endswith("id")}
    status = _status(arguments)
    return tuple(item._replace(status=status) if status and item.id in ids - {""} else item for item in items)


def _status(record: dict[str, Any]) -> str:
    return next((_form(str(value)) for key, value in record.items() if _STATUS_KEY.fullmatch(key)), "")


def _words(record: dict[str, Any]) -> str:
    """Return an item's own text: under a usual key, or else the longest that is more than one word."""
    texts = {key: value for key, value in record.items() if isinstance(value, str) and not _STATUS_KEY.fullmatch(key)}
    phrases = (text for text in texts.values() if " " in text or not text.isascii())
    return next((texts[key] for key in _TEXT_KEYS if key in texts), max(phrases, key=len, default=""))


@lru_cache(maxsize=2048)
def _form(text: str) -> str:
    return lowered(spaced(text)).strip()
