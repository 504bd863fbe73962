"""Find openings that conversations could have read from one another's cache, had they been the same."""

import math
from collections.abc import Iterator, Set
from dataclasses import dataclass, field
from typing import NamedTuple

from cachebench.auditing.breaks import Break, Place
from cachebench.auditing.calls import MISS_TOLERANCE
from cachebench.auditing.opening_breaks import Opening, opening_breaks
from cachebench.auditing.steps import AuditedStep

NOT_MARKED = Place("cache_off", "the instructions")

# Openings that differ in more than this share of their text belong to different agents.
_MOST_DIFFERENT = 0.25
_AGENTS_COMPARED = 8


class _Start(NamedTuple):
    """A conversation's first call. `gain` is its saving had it read the opening, and `fee` its cost to store it."""

    time: float
    warm_until: float
    places: tuple[Place, ...]
    gain: float
    fee: float


class OpeningLoss(NamedTuple):
    places: list[Place]
    usd: float


@dataclass
class _Agent:
    last: Opening
    needs_marker: bool
    starts: list[_Start] = field(default_factory=list)


class SharedOpenings:
    def __init__(self) -> None:
        self.examples: dict[Place, Break] = {NOT_MARKED: Break(NOT_MARKED, "opening_not_marked")}
        self.need_marker: set[Place] = set()
        self._agents: dict[object, list[_Agent]] = {}
        self._misplaced = {NOT_MARKED}
        """Places that have shared text after them. Text that differs only at the very end is no mistake."""

    def add(self, opening: Opening, first: AuditedStep, last: AuditedStep, *, cache_off: bool) -> None:
        call, rules = first.call, first.call.rules
        if call.time is None or call.previous or first.opening_tokens < rules.minimum:
            return
        agent, breaks = self._agent_of(opening, first)
        differing = sum(one.carried for one in breaks) * first.tokens_per_character
        readable = rules.cacheable(round(first.opening_tokens - differing))
        unread, write = readable - call.cached, call.tier.write_rate(one_hour=rules.one_hour_writes)
        gain, fee = unread * (write - call.tier.cached) / 1e6 * rules.hit_chance(0.0), 0.0
        places = {one.place for one in breaks}
        if cache_off and first is last:
            places.add(NOT_MARKED)
            gain, fee = unread * (call.tier.input - call.tier.cached) / 1e6, unread * (write - call.tier.input) / 1e6
        for one in breaks:
            self.examples.setdefault(one.place, one)
            if first.opening_tokens - (one.offset + one.carried) * first.tokens_per_character > MISS_TOLERANCE:
                self._misplaced.add(one.place)
        if agent.needs_marker:
            self.need_marker |= places - {NOT_MARKED}
        warm_until = (last.call.time or call.time) + (rules.lifetime or math.inf)
        agent.starts.append(_Start(call.time, warm_until, tuple(places) * (unread > MISS_TOLERANCE), gain, fee))

    def losses(self, changing: Set[Place]) -> Iterator[OpeningLoss]:
        """`changing` are the places that also change within conversations, and have a finding already."""
        for agent in (agent for agents in self._agents.values() for agent in agents):
            warm_until = -math.inf
            for start in sorted(agent.starts):
                # Claude shares an opening only if it has cache_control. The fix for a changing place does not add
                # that, so it earns nothing here.
                places = [place for place in start.places if not (agent.needs_marker and place in changing)]
                if any(place in changing or place in self._misplaced for place in places):
                    usd = start.gain if start.time <= warm_until else -start.fee
                    if usd:
                        yield OpeningLoss(places, usd)
                warm_until = max(warm_until, start.warm_until)

    def _agent_of(self, opening: Opening, first: AuditedStep) -> tuple[_Agent, list[Break]]:
        """Return the agent that an opening belongs to, and how the opening differs from that agent's last one."""
        agents = self._agents.setdefault((first.call.model, frozenset(tool.name for tool in opening.tools)), [])
        lines = set(opening.instructions.split("\n"))
        for agent in reversed(agents[-_AGENTS_COMPARED:]):
            different = sum(map(len, lines.symmetric_difference(agent.last.instructions.split("\n")))) / 2
            if different * first.tokens_per_character <= _MOST_DIFFERENT * first.opening_tokens:
                earlier, agent.last = agent.last, opening
                return agent, [one for _, one in opening_breaks([earlier, opening])]
        agents.append(_Agent(opening, first.call.rules.sells_one_hour))
        return agents[-1], []
