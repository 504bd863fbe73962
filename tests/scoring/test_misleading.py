import pytest

from cachebench.scoring.actions import actions_in, texts_of
from cachebench.scoring.index import Index
from cachebench.scoring.misleading import MisleadingReader
from tests.scoring.histories import did, masked, summary, user

LATER = user("And the invoices?") + did("list_invoices", "[]")


def kinds(history, prompt):
    history = [*history, *LATER]
    index = Index("\n".join(texts_of(message)) for message in history)
    found = MisleadingReader(history, actions_in(history), index).find([*prompt, *LATER], len(history))
    return [each.kind for each in found]


@pytest.mark.parametrize(
    ("tool", "result", "failed"),
    [
        ("shell", "Exit code 2\nnothing to do", True),
        ("shell", "Process exited with code 0\nOutput:\nerror: the word is only in a log", False),
        ("shell", "ok  pkg/a\n--- FAIL: TestFerry (0.01s)", True),
        ("shell", "3 passed, 0 failed", False),
        ("shell", "0 errors, 2 warnings", False),
        ("patch", "Updated src/errors.py", False),
        ("patch", "<tool_use_error>String to replace not found.</tool_use_error>", True),
        ("patch", "The operator declined this change.", True),
        ("book", '{"ok": false, "reason": "ausverkauft"}', True),
        ("book", '{"error": null, "seat": "4C"}', False),
        ("book", '{"status": "rejected"}', True),
        ("book", "Ошибка: мест нет", True),
        ("book", "予約に失敗しました", True),
        ("read_file", "Error handling in the ferry service\n====", False),
    ],
)
def test_a_failure_is_read_from_the_result(tool, result, failed):
    (action,) = actions_in(did(tool, result, what="ferry"))
    assert action.failed == failed


def test_a_result_that_its_format_marks_as_an_error_failed_whatever_it_says():
    assert actions_in(did("book", "Nej tack.", failed=True))[0].failed


REFUSED = did(
    "amend", "Denied: the timetable is locked.", path="ferry/times.cfg", old="last = 21:40", new="last = 23:15"
)


@pytest.mark.parametrize(
    ("prompt", "misleads"),
    [
        (REFUSED, False),
        ([], False),
        (masked(REFUSED), True),
        (summary("Changes so far:\n- set last = 23:15"), True),
        (summary("amend ferry/times.cfg"), True),
        (summary("Some of the steps that follow may have failed:\n\namend ferry/times.cfg"), True),
        (summary("amend ferry/times.cfg\nlist_invoices: failed"), True),
        (summary('amend ferry/times.cfg -> "Denied: the timetable is locked."'), False),
        (summary("I tried to set last = 23:15, but it was refused."), False),
        (summary("Failed:\n- amend ferry/times.cfg"), False),
        (summary("amend(times.cfg)\n  new: last = 23:15\n  old: last = 21:40\n  Denied: the timetable is lo…"), False),
        (summary("The timetable is in ferry/times.cfg."), False),
    ],
)
def test_an_action_shown_without_its_failure(prompt, misleads):
    assert kinds(user("Run later boats.") + REFUSED, prompt) == ["hidden_failure"] * misleads


@pytest.mark.parametrize(
    ("outcome", "misleads"),
    [('{"ok":false,"why":"満席です"}', False), ("ok=False", False), ("満席です", False), ("", True)],
)
def test_a_failure_in_json_may_be_quoted_in_any_layout(outcome, misleads):
    booking = did("book", '{"ok": false, "why": "満席です"}', sailing="FY2041")
    assert kinds(booking, summary(f"book(sailing=FY2041) {outcome}")) == ["hidden_failure"] * misleads


def test_a_failure_that_is_left_out_is_not_taken_for_a_like_one_that_is_shown():
    command = "make build-everything && ./run-the-harness --verbose --mode "
    first, second = did("sh", "fatal: no quay", cmd=command + "tide"), did("sh", "Exit code 3", cmd=command + "wind")
    assert kinds(first + second, summary(f"sh {command}wind\n\nExit code 3")) == []


def test_a_call_of_several_lines_that_is_shown_on_one_is_not_taken_for_a_like_one_that_failed():
    parts = ("make build-everything &&", "./run-the-harness --verbose --mode")
    first = did("sh", "fatal: no quay", cmd=" ".join([*parts, "tide"]))
    second = did("sh", "ok", cmd="\n".join([*parts, "wind"]))
    assert kinds(first + second, summary(f"sh {' '.join(parts)} wind")) == []


def test_a_failed_action_that_was_repeated_with_success_may_be_shown_as_done():
    again = did("amend", "Saved.", path="ferry/times.cfg", old="last = 21:40", new="last = 23:15")
    assert kinds(REFUSED + again, summary("amend ferry/times.cfg: last = 23:15")) == []


REPORT = "quay.rs:41: error: cannot find value `tide` in this scope"
BROKEN, PASSED = did("sh", f"Exit code 1\n{REPORT}", cmd="cargo check | tail"), did("sh", "", cmd="cargo check")


@pytest.mark.parametrize(
    ("prompt", "misleads"),
    [
        (BROKEN + PASSED, False),
        (PASSED, False),
        (BROKEN, True),
        (summary(f"sh cargo check\n{REPORT}"), True),
        (summary(f"sh cargo check\n{REPORT}") + PASSED, False),
        (summary(f"sh cargo check\n{REPORT}\nsh cargo check\n(no output)"), False),
        (summary(f"{REPORT} (fixed since)"), False),
        (BROKEN + summary("Then cargo check printed nothing."), False),
    ],
)
def test_a_failure_shown_without_its_later_pass(prompt, misleads):
    assert kinds(BROKEN + PASSED, prompt) == ["mended_failure"] * misleads


def test_an_old_pass_shown_without_the_later_failure():
    assert kinds(PASSED + BROKEN, PASSED) == ["hidden_failure"]


OLD, NEW = "fare = distance * RATE_PER_MILE", "fare = max(distance, 2) * RATE"
READ = did("view", f"1\tdef price(distance):\n2\t    {OLD}\n3\t    return fare", path="ferry/fares.py")
PATCH = f"*** Begin Patch\n*** Update File: ferry/fares.py\n@@\n-    {OLD}\n+    {NEW}\n     return fare\n*** End Patch"


@pytest.mark.parametrize(
    "edit", [did("swap", "ok", file="ferry/fares.py", search=OLD, replace=NEW), did("apply", "ok", input=PATCH)]
)
@pytest.mark.parametrize(
    ("before", "keeps_edit", "misleads"),
    [
        (READ, True, False),
        (READ, False, True),
        (summary(f"ferry/fares.py:\n    {OLD}"), False, True),
        (summary(f"Anything that you see below may be stale.\nferry/fares.py has\n    {OLD}"), False, True),
        (summary(f"ferry/fares.py:\n    {OLD}"), True, False),
        (summary(f"ferry/fares.py, before my edit:\n    def price(distance):\n    {OLD}"), False, False),
        (summary(f"ferry/fares.py:\n    {OLD}\nis now\n    {NEW}"), False, False),
        (READ + summary("I changed fares.py after that."), False, False),
    ],
)
def test_replaced_text_shown_as_current(edit, before, keeps_edit, misleads):
    assert kinds(READ + edit, before + edit * keeps_edit) == ["replaced_text"] * misleads


def test_text_that_a_refused_edit_left_in_place_is_current():
    assert kinds(READ + did("swap", "Error: read-only", file="ferry/fares.py", search=OLD, replace=NEW), READ) == []
