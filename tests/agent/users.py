"""Several users share one door to Digest, while the host edits, rewinds, restarts and loses state.

A door subclasses `SharedDoor`. The users say the same words and get the same call ids, so that only one hidden mark
tells their conversations apart.
"""

import re

from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, rule, run_state_machine_as_test

from tests.agent.scripted import prose

BUDGET = 2_000
USERS = ("ana", "ben", "cyd")
MARK = re.compile(r"(?:ana|ben|cyd)-\d{4}")

users = st.sampled_from(USERS)
places = st.sampled_from(["words", "arguments", "result"])
sizes = st.sampled_from([1_500, 2_500, 2_500, 12_000])


class SharedDoor(RuleBasedStateMachine):
    cuts = 0
    """Over all examples, to show that the test reaches what it is about."""

    def __init__(self):
        super().__init__()
        self._marks = {user: [] for user in USERS}
        self._issued = 1000

    def play(self, user, words, note, result, *, needs_approval):
        """Play a turn whose one tool call has the argument `note`. Return each prompt's text, once it proved valid."""
        raise NotImplementedError

    def redact(self, user, mark):
        """Replace `mark` wherever the user's history has it."""
        raise NotImplementedError

    def drop_last_turn(self, user):
        raise NotImplementedError

    def restart(self):
        """Forget whatever a new process would not have."""
        raise NotImplementedError

    def lose_state(self, user):
        raise NotImplementedError

    def stored_for(self, user):
        """Return the text that is stored with this user's conversation."""
        return ""

    @rule(size=sizes, place=places, needs_approval=st.booleans())
    def everyone_speaks(self, size, place, needs_approval):
        for user in USERS:
            self.one_speaks(user, size, place, needs_approval)

    @rule(user=users, size=sizes, place=places, needs_approval=st.booleans())
    def one_speaks(self, user, size, place, needs_approval):
        self._issued += 1
        self._marks[user].append(mark := f"{user}-{self._issued}")
        texts = {"words": "Go on.", "arguments": "as before", "result": prose(size, len(self._marks[user]))}
        texts[place] = f"card {mark}\n{texts[place]}"
        prompts = self.play(user, *texts.values(), needs_approval=needs_approval)
        assert mark in prompts[-1]
        for text in [*prompts, self.stored_for(user)]:
            assert set(MARK.findall(text)) <= set(self._marks[user])
        type(self).cuts += "[My earlier messages" in prompts[-1]

    @rule(user=users, which=st.integers(0, 9))
    def host_removes_text(self, user, which):
        if any(marks := self._marks[user]):
            self.redact(user, mark := [mark for mark in marks if mark][which % sum(map(bool, marks))])
            marks[marks.index(mark)] = None
            self.one_speaks(user, 300, "words", False)

    @rule(user=users)
    def host_rewinds(self, user):
        if self._marks[user]:
            self._marks[user].pop()
            self.drop_last_turn(user)

    @rule(lost=st.sampled_from([None, *USERS]))
    def host_restarts(self, lost):
        self.restart()
        if lost:
            self.lose_state(lost)


def check_users_stay_apart(door, examples=4):
    chosen = settings(
        max_examples=examples, stateful_step_count=20, deadline=None, derandomize=True, database=None,
        phases=[Phase.generate],
    )  # fmt: skip
    run_state_machine_as_test(door, settings=chosen)
    assert door.cuts > examples
