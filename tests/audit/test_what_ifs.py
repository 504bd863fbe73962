import pytest

import cachebench
from tests.audit.logs import CLAUDE, GPT, call, table


def what_ifs(*rows):
    return {one.change: one for one in cachebench.audit(table(*rows)).what_if}


def test_a_one_hour_cache_regains_pauses_of_up_to_an_hour_and_doubles_every_write():
    found = what_ifs(call(0, 100_000, 0), call(600, 100_000, 0), call(5000, 100_000, 0))
    assert found["a one-hour cache"].usd == pytest.approx(0.4 + 0.02 + 0.4)
    assert "a five-minute cache" not in found


def test_a_change_that_costs_more_says_so():
    result = cachebench.audit(table(call(0, 100_000, 0), call(10, 100_000, 100_000)))
    assert {one.change: one.saving_usd for one in result.what_if}["a one-hour cache"] == pytest.approx(-0.15)
    [line] = [line for line in str(result).splitlines() if line.startswith("a one-hour cache")]
    assert "adds $0.15" in line


def test_a_five_minute_cache_writes_for_less_and_loses_the_longer_pauses():
    rows = call(0, 2000, 0, hour=True), call(9, 100_000, 2000, hour=True), call(600, 100_000, 100_000, hour=True)
    found = what_ifs(*rows)
    assert found["a five-minute cache"].usd == pytest.approx(0.005 + 0.2454 + 0.25, abs=0.001)
    assert "a one-hour cache" not in found


def test_no_longer_cache_helps_a_prompt_that_was_also_changed():
    found = what_ifs(call(0, 100_000, 0), call(600, 90_000, 0))
    assert found["a one-hour cache"].usd == pytest.approx(0.76)
    assert found["keeping the cache warm"].saving_usd < 0


def test_keeping_warm_pays_for_every_request_even_after_the_last_call():
    warm = what_ifs(call(0, 100_000, 0), call(700, 100_000, 0))["keeping the cache warm"]
    assert warm.saving_usd == pytest.approx(0.23 - 4 * 0.02001)
    assert "up to 2 times" in warm.assumes
    assert "4 more requests" in warm.assumes


def test_a_stable_prefix_is_optimistic():
    def saving(model):
        calls = (0, 1280, 0), (1, 128_000, 1280), (5, 64_000, 0), (9, 65_000, 0)
        found = what_ifs(*(call(*one, model=model) for one in calls))["a stable prefix"]
        assert found.optimistic
        return found.saving_usd

    assert saving(CLAUDE) == pytest.approx(2 * 64_000 * 2.3 / 1e6)
    assert saving(GPT) == pytest.approx(2 * 64_000 * 2.25 / 1e6)


def growing(count, step=10_000):
    return [call(10 * n, step * (n + 1), step * n) for n in range(count)]


def test_compacting_pays_for_the_summary_and_the_lost_cache_and_then_reads_less():
    rows = growing(13)
    found = what_ifs(*rows)["compacting at 100,000 tokens"]
    summary = 100_000 * 0.2 + 10_000 * 2.5 + 2700 * 10
    compacted = 10_000 * 0.2 + 12_700 * 2.5
    recorded = 100_000 * 0.2 + 10_000 * 2.5
    assert found.saving_usd == pytest.approx((recorded - summary - compacted + 2 * (110_000 - 22_700) * 0.2) / 1e6)
    assert found.optimistic
    assert "1 summary call" in found.assumes


def test_a_few_sizes_are_shown_and_a_long_conversation_gains():
    result = cachebench.audit(table(*growing(100, step=3000)))
    sizes = [one for one in result.what_if if one.change.startswith("compacting")]
    assert len(sizes) == 3
    assert sizes[0] is result.what_if[0]
    assert f"may save ${sizes[0].saving_usd:.2f}" in str(result)


def test_no_size_is_offered_that_the_opening_leaves_no_room_under():
    found = what_ifs(call(0, 60_000, 0), call(5, 120_000, 60_000))
    assert not [change for change in found if change.startswith("compacting")]


def test_claude_without_a_cache_is_told_to_turn_it_on():
    found = what_ifs(*(call(0, 2000 + 1000 * n, 0, written_tokens=0) for n in range(3)))
    assert list(found) == ["turning the cache on"]
    assert found["turning the cache on"].usd == pytest.approx((4000 * 2.5 + 5000 * 0.2) / 1e6)


@pytest.mark.parametrize(("gap", "cause", "change"), [(20, "unexplained", "a stable prefix"), (400, "expiry", "warm")])
def test_an_automatic_cache_that_never_hit_gets_the_change_that_its_pauses_suggest(gap, cause, change):
    result = cachebench.audit(table(*(call(gap * n, 10_240 + 128 * n, 0, model=GPT) for n in range(6))))
    best = result.what_if[0]
    assert ({miss.cause for miss in result.misses}, change in best.change) == ({cause}, True)
    assert 0.5 * result.lost_usd[cause] < best.saving_usd <= result.lost_usd[cause]
