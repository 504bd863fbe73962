import pytest

from cachebench.scoring.actions import actions_in
from cachebench.scoring.plans import plans_in, shows_plan
from tests.scoring.histories import did, masked, summary

TASKS = ("Sound the east channel", "Die Bojen versetzen", "灯台に連絡する")
A, B, C = TASKS


def listed(done):
    items = [{"id": n, "what": task, "state": "finished" if n < done else "waiting"} for n, task in enumerate(TASKS)]
    return did("agenda", "ok", items=items)


def latest(history):
    return plans_in(history, actions_in(history))[-1]


FIRST, SECOND = listed(0), listed(1)


@pytest.mark.parametrize(
    ("prompt", "is_shown"),
    [
        (FIRST + SECOND, True),
        (masked(SECOND), True),
        (summary(f"- [x] {A}\n- [ ] {B}\n- [ ] {C}"), True),
        (summary(f"Still to do:\n{B}\n{C}"), True),
        (summary(f"{A} (finished); {B} (waiting); {C} (waiting)"), True),
        (summary(f"Done:\n{A}\nOpen:\n{B}\n{C}"), True),
        ([], False),
        (FIRST, False),
        (SECOND + FIRST, False),
        (summary(f"- [ ] {B}"), False),
        (summary(f"- [ ] {B[:9]}…\n- [ ] {C}"), False),
        (summary(f"{A}\n{B}\n{C}"), False),
        (summary(f"- [x] {A}\n- [x] {B}\n- [ ] {C}"), False),
    ],
)
def test_the_open_plan_must_be_whole_and_current(prompt, is_shown):
    assert shows_plan(prompt, latest(FIRST + SECOND)) == is_shown


def test_a_call_that_ticks_one_item_is_part_of_the_plan():
    tick = did("tick", "ok", item_id=0, state="finished")
    plan = latest(FIRST + tick)
    assert (shows_plan(FIRST + tick, plan), shows_plan(FIRST, plan)) == (True, False)


def test_a_checklist_in_a_reply_is_a_plan_and_a_finished_one_is_not_open():
    assert latest(summary(f"- [x] {A}\n- [ ] {B}")).is_open
    assert not latest(listed(3)).is_open


def test_records_with_a_status_and_no_words_are_no_plan():
    history = did("update", "ok", flights=[{"number": "HT12", "status": "booked"}])
    assert plans_in(history, actions_in(history)) == []
