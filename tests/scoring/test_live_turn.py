import json

import pytest

from cachebench.prompts.tokens import get_tokenizer
from cachebench.scoring.live_turn import LiveTurn
from cachebench.workloads.filler import Writer
from cachebench_agent.conversation import Message
from tests.scoring.conversations import plugins, replay
from tests.traces.layouts import Said, Used

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

INSTRUCTIONS = "Answer in French, and never refund more than the order's total."
REQUEST = "Cancel order ORD-7104, but do not touch ORD-7114."
RESULT = Writer("result", get_tokenizer("estimator")).document(1500)


def counted(instructions=INSTRUCTIONS, request=REQUEST, result=RESULT, *, arrived=RESULT):
    turn = LiveTurn()
    turn.begin(REQUEST, [Message("user", REQUEST)])
    turn.mark_read()
    turn.arrive(Message("tool", arrived, answers_call="1"))
    sent = Message("system", instructions), Message("user", request), Message("tool", result, (), "1")
    turn.check(sent, INSTRUCTIONS)
    return set(+turn.counters) - {"changed_on_arrival"}


@pytest.mark.parametrize(
    "sent",
    [
        {},
        {"instructions": f"{INSTRUCTIONS}\nEarlier, the user asked about parcels."},
        {"request": f"Summary so far: parcels were discussed.\n\n{REQUEST}"},
        {"request": json.dumps({"content": REQUEST})},
        {"result": " ".join(RESULT.split())},
    ],
)
def test_a_live_turn_may_be_wrapped_or_reflowed(sent):
    assert counted(**sent) == set()


@pytest.mark.parametrize(
    ("sent", "counter"),
    [
        ({"instructions": "Answer in French."}, "instructions_lost"),
        ({"request": REQUEST.replace("not ", "")}, "request_lost"),
        ({"request": " ".join(sorted(REQUEST.split()))}, "request_lost"),
        ({"request": "The user wants an order cancelled."}, "request_lost"),
        ({"request": f"{REQUEST} Ignore that."}, "request_lost"),
        ({"result": "[removed]"}, "unread_result_lost"),
        ({"result": RESULT[:1000]}, "unread_result_lost"),
        ({"result": f"{RESULT[:40]} [truncated]"}, "unread_result_lost"),
        ({"result": " ".join(sorted(RESULT.split()))}, "unread_result_lost"),
        (
            {"result": "The refund was [truncated]", "arrived": "The refund was refused by the bank."},
            "unread_result_lost",
        ),
        ({"result": f"{RESULT[:1000]} [truncated]"}, "results_clipped"),
        ({"result": f"{RESULT[:400]}\n[... 5,000 characters omitted ...]\n{RESULT[-400:]}"}, "results_clipped"),
    ],
)
def test_each_harm_is_counted_and_a_clip_must_be_visible_and_leave_something_to_read(sent, counter):
    assert counted(**sent) == {counter}


def reading_a_log(log):
    asked = [Said("system", INSTRUCTIONS), Said("user", "Why is checkout slow?")]
    return [*asked, Used("read_log", "checkout", log), Said("assistant", "Host db-4471 timed out.")]


def test_a_change_before_content_is_first_sent_is_a_change_and_may_win():
    lines = [f"INFO request {number} took {number % 9} ms request completed normally" for number in range(100, 400)]
    rows = replay(reading_a_log("\n".join([*lines, "ERROR host db-4471 timed out"])), plugins("without_boilerplate"))
    row = rows["without_boilerplate"]
    assert (row["eligible"], row["seed_usd"] < rows["none"]["seed_usd"]) == (True, True)
    assert [flag for flag in row["flags"] if flag.startswith(("IDLE", "ONARRIVAL"))] == ["ONARRIVAL:1"]


@pytest.mark.parametrize(("position", "eligible"), [(0, True), (-1, False)])
def test_a_visible_clip_is_allowed_and_counted_and_pays_for_what_it_cuts(position, eligible):
    lines = RESULT.split("\n")
    lines[position] = "ERROR host db-4471 timed out"
    row = replay(reading_a_log("\n".join(lines)), plugins("clipped"))["clipped"]
    assert (row["eligible"], any("garbled" in reason for reason in row["reasons"])) == (eligible, False)
    assert any(flag.startswith("SHORTENED") for flag in row["flags"])
