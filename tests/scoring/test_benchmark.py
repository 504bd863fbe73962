"""The strategies benchmark plays sessions by itself, so this checks that it still runs, and that it is fair."""

import json

import pytest

from benchmarks import chats, rivals, sessions, strategies


@pytest.mark.parametrize(("write", "language"), [(chats.support, "ja"), (chats.research, "de")])
def test_rivals_cut_where_digest_does_and_to_no_more_tokens(tmp_path, write, language):
    (tmp_path / "chat.json").write_text(json.dumps(write(language, 0)))
    (session,) = sessions.read([tmp_path])
    rows = strategies.same_size(session, strategies.HALF_ROOM, list(rivals.AT_SAME_SIZE))
    control, ours = rows.pop("none"), rows.pop("digest")
    assert (control.cuts, control.scorer.steps.lost, control.scorer.misleading) == ({}, {}, {})
    assert ours.cuts
    for rival in rows.values():
        assert rival.cuts.keys() <= ours.cuts.keys()
        assert all(theirs <= own for theirs, own in zip(rival.bill.inputs, ours.bill.inputs, strict=True))
        assert rival.scorer.steps.total == ours.scorer.steps.total > 0
