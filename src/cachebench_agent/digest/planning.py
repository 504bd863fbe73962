"""Make a cut of the right size: choose its tail, have its digest written, and clip what still does not fit."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from cachebench_agent.digest.actions import actions_of
from cachebench_agent.digest.cut import Cut, cut_at, prompt_of
from cachebench_agent.digest.history import History
from cachebench_agent.digest.policy import LEAST_REMOVED_SHARE, MOST_KEPT_TIMES, Limits
from cachebench_agent.digest.providers import ModelRules
from cachebench_agent.digest.selection import Allowance
from cachebench_agent.digest.tokens import TokenCounter
from cachebench_agent.digest.transcript import entries_of

# Of what a cut leaves, the digest gets this share and the tail the rest. A digest holds records and talk in fewer
# tokens than the tail does. But an edit needs its file's exact text, and that is mostly among the newest steps.
_DIGEST_SHARE, _DIGEST_SHARE_WITH_FILES = 0.8, 0.45
_RECENT_MESSAGES = 40
# A step too large for the tail squeezes the digest down to this share of the room, and is then clipped.
_LEAST_DIGEST_SHARE = 0.2
# The digest gives up even that share, before a text of the newest step is clipped to less than this.
_USEFUL_CLIP_CHARACTERS = 200
# For the messages that carry a digest's notes.
_FRAME_TOKENS = 30
_MOST_CHARACTERS_PER_TOKEN = 8


@dataclass(frozen=True)
class Planner:
    """`write` returns a cut with its digest filled in."""

    history: History
    limits: Limits
    rules: ModelRules
    counter: TokenCounter
    write: Callable[[Cut, Allowance], Cut]

    def size(self, cut: Cut) -> int:
        """Return the tokens of the prompt after this cut, without the instructions."""
        prompt = prompt_of(self.history, cut, self.rules, cut.made_from)
        return self.counter.messages(prompt) - self.counter.messages(self.history.instructions())

    def plan(self, tokens: int, *, forced: bool) -> Cut | None:
        """Return the cut to make in a prompt of `tokens`, or None if no cut would shorten it enough."""
        if not (starts := self.history.tail_starts()):
            return None
        kept, room = self.limits.kept(), self.limits.room()
        recent = actions_of(entries_of(self.history.dialogue[-_RECENT_MESSAGES:])).values()
        digest = kept * (_DIGEST_SHARE_WITH_FILES if any(action.files for action in recent) else _DIGEST_SHARE)
        cut = cut_at(self.history, self._tail(starts, kept - digest), self.rules)
        if not forced and self.size(cut) + digest > tokens * (1 - LEAST_REMOVED_SHARE / 2):
            return None
        if self.size(replace(cut, clip_characters=0)) > room:
            # The newest step has so many calls or images that even its outline is too large. It is digested too.
            without_tail = cut_at(self.history, self.history.settled, self.rules)
            cut = without_tail if self.size(without_tail) <= room else cut
        cut = self.write(cut, self._allowance(cut, tokens, digest))
        if self.size(cut) > room:
            cut = replace(cut, clip_characters=self._longest_clip(cut, room))
        return cut if self.size(cut) < tokens else None

    def _tail(self, starts: Sequence[int], tokens: float) -> int:
        """Return the earliest start whose tail has at most `tokens`. The newest step is kept in any case."""
        tail, end = starts[-1], len(self.history.dialogue)
        for start in reversed(starts):
            tokens -= self.counter.messages(self.history.dialogue[start:end])
            if tokens < 0:
                break
            tail = end = start
        return tail

    def _allowance(self, cut: Cut, tokens: int, least: float) -> Allowance:
        kept, room, undigested = self.limits.kept(), self.limits.room(), self.size(cut)
        wanted = max(kept - undigested, least)
        spare = max(room - undigested, room * _LEAST_DIGEST_SHARE)
        usual = min(wanted, spare, room - self.size(replace(cut, clip_characters=_USEFUL_CLIP_CHARACTERS)))
        most = min(self.limits.kept(MOST_KEPT_TIMES), tokens * (1 - LEAST_REMOVED_SHARE)) - undigested
        return Allowance(usual, max(usual, most)).less(_FRAME_TOKENS)

    def _longest_clip(self, cut: Cut, room: float) -> int:
        """Return how long each text of the tail may be. Where nothing fits, it keeps a length that is of some use."""
        if self.size(replace(cut, clip_characters=0)) > room:
            return _USEFUL_CLIP_CHARACTERS
        fits, too_long = 0, int(room * _MOST_CHARACTERS_PER_TOKEN)
        while too_long - fits > max(fits // 50, 1):
            middle = (fits + too_long) // 2
            if self.size(replace(cut, clip_characters=middle)) <= room:
                fits = middle
            else:
                too_long = middle
        return fits
