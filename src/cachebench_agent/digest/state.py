"""What Digest carries from one call of a conversation to the next, and how the next call finds it.

State is stored under a hash of the history that it was made from. So a call can only find the state of a
conversation that it continues, whoever else shares the store, and no conversation needs an id.
"""

import hashlib
import threading
from collections import OrderedDict
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple, Protocol

from cachebench_agent.digest.cut import Cut
from cachebench_agent.digest.history import History
from cachebench_agent.digest.tokens import Calibration

# Raise this when a field or the form of the prompt changes. State of any other version counts as missing.
VERSION = 1

type Saved = dict[str, Any]


class StateStore(Protocol):
    """Keeps plain JSON under keys of hexadecimal digits. It may forget any of it, at the price of a fresh cut."""

    def get(self, key: str) -> Saved | None: ...

    def put(self, key: str, saved: Saved) -> None: ...


@dataclass
class State:
    last_call: float | None = None
    left_by_cut: int = 0
    """The tokens of messages that the last cut left."""
    removed_tokens: int = 0
    """The tokens that all cuts together have taken out of the prompt."""
    output_tokens: int = 0
    """What the reply to the last call was billed, with its reasoning."""
    avoidable_cost: float = 0.0
    """What has been paid, since the last cut, to read tokens that a cut would have removed."""
    cut_loses_fixed_part: bool = False
    """Whether the last cut also took the instructions and tools out of the cache."""
    thinking_from: int = 0
    """Thinking before this place was written after another prefix than the one that is now sent."""
    calibration: Calibration = field(default_factory=Calibration)
    cut: Cut | None = None


class Found(NamedTuple):
    state: State
    missed: list[int]
    """Where the histories of the calls end that were made since, and of which nothing is known."""
    is_repeat: bool = False
    """Whether this very history was sent before."""


def find(history: History, store: StateStore) -> Found:
    """Return the state of the latest call that this history continues, or a new one."""
    steps = history.steps
    if steps and (state := _loaded(store.get(history.hash(len(history.dialogue))), history, store)):
        return Found(state, [], is_repeat=True)
    for number in reversed(range(len(steps))):
        end = steps[number]
        if state := _loaded(store.get(history.hash(end)), history, store):
            return Found(state, steps[number + 1 :])
        if state := _loaded(store.get(_key_without_request(history, end)), history, store):
            return Found(state, steps[number:])
    return Found(State(), steps)


def records_of(state: State, history: History) -> tuple[dict[str, Saved], dict[str, Saved]]:
    """Return what to store, by key: the cut, which many calls share, and then this call's own records."""
    cuts: dict[str, Saved] = {}
    if cut := state.cut:
        identity = f"{cut.history_hash} {cut.tail} {cut.clip_characters} {cut.user_words} {cut.notes}"
        cuts[hashlib.sha256(identity.encode(errors="surrogatepass")).hexdigest()] = dict(vars(cut))
    saved = vars(state) | {"version": VERSION, "calibration": asdict(state.calibration), "cut": next(iter(cuts), None)}
    end = len(history.dialogue)
    keys = [history.hash(end), *([_key_without_request(history, end)] if history.settled else [])]
    return cuts, dict.fromkeys(keys, saved)


def _key_without_request(history: History, end: int) -> str:
    """A second key, for a host that takes back what it added to its newest request, such as retrieved text."""
    return history.hash(history.settled_at(end)) + "0"


def _loaded(saved: Saved | None, history: History, store: StateStore) -> State | None:
    """Return None for state that is missing, of another version, damaged, or has lost its cut."""
    if not saved:
        return None
    try:
        fields = dict(saved)
        if fields.pop("version") != VERSION:
            return None
        cut = Cut(**store.get(fields["cut"]) or {}) if fields["cut"] else None
        fields |= {"calibration": Calibration(**fields["calibration"]), "cut": cut}
        state = State(**fields)
        numbers = [
            state.last_call or 0,
            state.left_by_cut,
            state.removed_tokens,
            state.output_tokens,
            state.avoidable_cost,
            *vars(state.calibration).values(),
        ]
        is_sound = sum(numbers, state.thinking_from) >= 0 and (cut is None or cut.belongs_to(history))
    except (KeyError, TypeError, ValueError):
        return None
    return state if is_sound else None


class MemoryStore:
    """A store for one process. Past `characters` in all, it forgets what was used longest ago."""

    def __init__(self, characters: int = 64_000_000) -> None:
        self._room = characters
        self._records: OrderedDict[str, tuple[Saved, int]] = OrderedDict()
        self._lock = threading.Lock()

    def get(self, key: str) -> Saved | None:
        with self._lock:
            if key not in self._records:
                return None
            self._records.move_to_end(key)
            return self._records[key][0]

    def put(self, key: str, saved: Saved) -> None:
        # A record's dictionaries take about as much memory as a thousand characters.
        size = 1_000 + sum(len(value) for value in saved.values() if isinstance(value, str))
        with self._lock:
            self._room += self._records.pop(key, (saved, 0))[1] - size
            self._records[key] = saved, size
            while self._room < 0:
                self._room += self._records.popitem(last=False)[1][1]
