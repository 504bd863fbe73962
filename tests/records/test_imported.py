"""maf-cachebench's records. The figures of the long-context seed are from its published run (SOKOLAI BV, MIT)."""

import json
from pathlib import Path

import pytest

from tests.made_records import row, write

CELL = {"provider": "p", "model": "m", "agent_kind": "plain", "context_window": 1000, "fill": 0.5, "probe_repeats": 1}
CELL |= {"price_input": 1.0, "price_cached": 0.1, "price_output": 2.0}
SCHEMA_2 = {"schema": 2, "cost": 1.48, "input_tokens": 2_000_000, "cached_tokens": 800_000, "output_tokens": 100_000}
SCHEMA_2 |= {"disqualified": False, "facts_total": 10, "facts_left": 10, "facts_lost": 0, "correctness_samples": [1.0]}
SCHEMA_2 |= {"turns_completed": 5, "turns_total": 5, "messages_peak": 9}
SCHEMA_4 = {"schema": 4, "probe_input_tokens": 1_000_000, "probe_cached_tokens": 500_000, "probe_output_tokens": 0}


def seed(strategy="none", number=1, *, cell=None, **fields):
    return {**SCHEMA_2, "strategy": strategy, "seed": number, "cell": CELL | (cell or {}), **fields}


@pytest.fixture
def report(cli):
    def of(*seeds, flags=()):
        Path("old.jsonl").write_text("".join(json.dumps(one) + "\n" for one in seeds))
        return cli("report", "old.jsonl", "--format", "json", *flags)

    return of


def test_the_oldest_schema_has_no_split_and_is_ranked_on_the_whole_run(report):
    result = report(seed(), seed("cheap", cost=1.0), seed(unknown_key=1, number=2))
    control = result.rows["none"]
    assert (control["seed_usd"], control["seed_hit_pct"], control["run_hit_pct"], control["run_usd"]) == (
        None,
        None,
        40,
        1.48,
    )
    assert ("NOSPLIT" in control["flags"], result.cell["verdict"]["strategy"]) == (True, "cheap")


def test_the_stored_cost_is_used_and_the_probes_are_priced_from_their_tokens(report):
    control = report(seed(**SCHEMA_4, cost=1.5)).rows["none"]
    assert (control["run_usd"], control["probe_usd"], control["seed_usd"], control["seed_hit_pct"]) == pytest.approx(
        (1.5, 0.55, 0.95, 30)
    )


def test_a_published_long_context_seed(report):
    prices = {
        "price_input": 0.1,
        "price_cached": 0.01,
        "price_cache_write": 0.125,
        "price_output": 0.5,
        "long_context_threshold": 272_000,
    }
    prices |= {
        "price_long_input": 0.2,
        "price_long_cached": 0.02,
        "price_long_cache_write": 0.25,
        "price_long_output": 0.75,
    }
    totals = {"": (21_947_955, 21_583_820, 54_499), "long_": (11_975_061, 11_852_248, 38_934)}
    totals |= dict.fromkeys(("probe_", "probe_long_"), (4_235_617, 4_230_724, 32_419))
    tokens = {
        f"{part}{kind}_tokens": n
        for part, counts in totals.items()
        for kind, n in zip(("input", "cached", "output"), counts, strict=True)
    }
    control = report(seed(schema=21, cell=prices, cost=0.43221218, **tokens)).rows["none"]
    assert (control["probe_usd"], control["seed_hit_pct"]) == (
        pytest.approx(0.11015198, abs=5e-9),
        pytest.approx(97.97, abs=0.01),
    )


def test_they_are_unpaired_and_keep_the_spread_rule(report):
    def verdict(*costs):
        seeds = [seed(number=n, **SCHEMA_4) for n in (1, 2)] + [
            seed("cheap", n, **SCHEMA_4, cost=c, messages_peak=12) for n, c in enumerate(costs, 1)
        ]
        result = report(*seeds)
        assert result.rows["cheap"]["vs_reference_low_pct"] is None
        return result.cell["verdict"]["strategy"], result.cell["verdict"]["supported"]

    assert (verdict(1.2, 1.21), verdict(1.2, 1.47)) == (("cheap", True), ("cheap", False))


def test_a_failed_seed_is_left_out_and_the_same_line_counts_once(report):
    control = report(
        seed(), seed(), seed(number=2, error="503", correctness_samples=[0.0]), seed(number=3, turns_completed=4)
    ).rows["none"]
    assert (control["seeds"], control["failed_seeds"], control["acc1_pct"]) == (1, 2, 100)


@pytest.mark.parametrize("unknown", [{"schema": 22, "cache_reported": False}, {"schema": 21}])
def test_without_cache_figures_cost_is_an_upper_bound_and_there_is_no_winner(report, unknown):
    blind = SCHEMA_4 | {"cached_tokens": 0, "probe_cached_tokens": 0} | unknown
    result = report(
        *(seed(name, n, **blind, cost=cost) for name, cost in (("none", 2.2), ("cheap", 1.2)) for n in (1, 2))
    )
    assert (
        result.rows["none"]["seed_hit_pct"],
        result.rows["none"]["seed_usd_low"],
        result.cell["verdict"]["strategy"],
    ) == (None,) * 3


def test_missing_settings_pool_only_with_missing_settings_and_never_with_our_records(cli, report):
    earlier, later = (
        {"keep_last_groups": 6},
        {"keep_last_groups": 6, "user_summary_mode": "recompact", "user_min_band_share": 0},
    )
    cells = report(seed(), seed(cell={"settings": earlier}), seed(number=2, cell={"settings": later})).data["cells"]
    assert sorted(cell["rows"][0]["seeds"] for cell in cells) == [1, 2]
    write("ours.jsonl", *row("none", 1))
    assert len(cli("report", ".", "--format", "json").data["cells"]) == 3


def test_settings_are_compared_within_a_workload_and_never_across(report):
    def cell(groups, cost, **shape):
        return [seed(name, n, **SCHEMA_4, cell={"settings": {"keep_last_groups": groups}, **shape}, cost=usd + n / 1000)
                for name, usd in (("none", 1.48), ("window", cost)) for n in (1, 2)]  # fmt: skip

    compared = report(*cell(6, 1.2), *cell(2, 0.8), *cell(1, 0.6, fill=0.9)).data["settings_compared"]
    assert [(one["strategy"], one["standing"], one["settings"]) for one in compared[:2]] == [
        ("window", "BEST", "--keep-last-groups 2"),
        ("window", "eligible", "--keep-last-groups 6"),
    ]
    assert len(compared) == 4


def test_they_are_repriced_where_their_totals_allow(report):
    assert report(seed(), flags=["--price-input", 1]).rows["none"]["run_usd"] == pytest.approx(2.1)
    assert report(seed(summarizer_cost=0.1), flags=["--price-input", 1]).refused("cannot be repriced")


@pytest.mark.parametrize(
    ("fields", "mention"),
    [
        ({"schema": 25}, "schema 25"),
        ({"schema": 1}, "schema 1"),
        ({"cached_tokens": 10**9}, "above"),
        ({"cost": -1}, "cost"),
    ],
)
def test_a_wrong_record_is_named(report, fields, mention):
    assert report(seed(), seed(**fields)).refused("old.jsonl, line 2", mention)
