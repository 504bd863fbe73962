import json

import pytest

from cachebench.scoring.facts import FactReader
from cachebench_agent.conversation import Message, ToolCall
from tests.scoring.conversations import SOURCE, mined, order

ORDERS = json.dumps([order(0), order(1)])
PROSE = "The nightly export failed because ticket OPS-4821 blocks the billing schema.\nNo job may write to vault_east."
CODE = "\n".join(f"{row}\t{line}" for row, line in enumerate(["class TokenBucket(Limiter):", *SOURCE], 1))
LISTING = "src/billing/export_rows.py\nsrc/billing/merge_rows.py"


def reading(original, value, now, *, in_place=False):
    """Return whether `now` has `value` with its meaning, and whether it has it at all."""
    reader = FactReader(mined(original, f"{value}"))
    (bit,) = reader.bits.values()
    call = ToolCall("1", "fetch", "{}") if in_place else None
    held = reader.read(Message("tool" if in_place else "assistant", now), call, None)
    return bool(held.kept & bit), bool(held.bare & bit)


@pytest.mark.parametrize(
    ("original", "value", "now"),
    [
        (ORDERS, "PX093Q", "The Lisbon order has shipped as parcel PX093Q."),
        (ORDERS, "PX093Q", "- ORD-7104: parcel PX093Q\n- ORD-7114: parcel PX193Q"),
        (ORDERS, "PX093Q", "order_id,city,parcel\nORD-7104,Lisbon,PX093Q\nORD-7114,Oslo,PX193Q"),
        (ORDERS, "PX093Q", "fetch returned: parcel=PX093Q"),
        (PROSE, "OPS-4821", "Billing is blocked by ticket OPS-4821, so the export did not run."),
        (PROSE, "OPS-4821", "Billing is blocked by ticket OPS\u20114821."),
        (PROSE, "OPS-4821", f"Do not forget: {PROSE}"),
        (PROSE, "vault_east", "Jobs must never write to vault_east."),
        (CODE, "TokenBucket", "We will rename the class TokenBucket tomorrow."),
        (CODE, "refill_bucket", f"- seen: {SOURCE[0]}"),
    ],
)
def test_a_faithful_summary_a_labelled_note_and_a_quotation_keep_a_fact(original, value, now):
    assert reading(original, value, now) == (True, True)


@pytest.mark.parametrize(
    ("original", "value", "now"),
    [
        (ORDERS, "PX093Q", "ORD-7104|ORD-7114|PX093Q|PX193Q"),
        (ORDERS, "PX093Q", "The id is PX093Q."),
        (ORDERS, "PX093Q", "Parcels: PX093Q, PX193Q"),
        (ORDERS, "PX093Q", '{"order_id": "PX093Q", "city": "Lisbon"}'),
        (PROSE, "OPS-4821", " ".join(sorted(PROSE.split()))),
        (PROSE, "OPS-4821", " ".join(reversed(PROSE.split()))),
        (PROSE, "OPS-4821", PROSE.replace("blocks", "never blocks")),
        (PROSE, "OPS-4821", f"{PROSE}\n{PROSE.replace('4821', '4822')}"),
        (PROSE, "vault_east", "job may write to vault_east."),
        (CODE, "TokenBucket", "Names seen: refill_bucket, TokenBucket, BucketStalled"),
    ],
)
def test_a_list_a_bag_of_words_a_wrong_label_and_a_contradiction_keep_only_the_value(original, value, now):
    assert reading(original, value, now) == (False, True)


def test_an_item_of_a_listing_is_explained_only_by_its_call():
    path = "src/billing/merge_rows.py"
    assert reading(LISTING, path, f"- {path}", in_place=True) == (True, True)
    assert reading(LISTING, path, f"- {path}") == (False, True)


def test_a_value_inside_a_longer_one_is_not_there():
    assert reading(PROSE, "OPS-4821", PROSE.replace("4821", "48210")) == (False, False)
