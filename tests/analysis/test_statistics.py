import math
import random
from dataclasses import replace
from functools import cache

import pytest

from cachebench.analysis.decision import decide
from cachebench.analysis.eligibility import Bar
from cachebench.analysis.measurement import measure
from cachebench.analysis.ranking import Ranking
from cachebench.analysis.row import Row
from cachebench.analysis.statistics import CostRatio, mcnemar, mean_interval
from tests.made_records import FLAT, cell, record


def costs(chance, conversations, factor=1.0):
    return {seed: size * factor * chance.lognormvariate(0, 0.1) for seed, size in enumerate(conversations)}


@pytest.mark.parametrize("seeds", [3, 5, 20])
def test_intervals_cover_the_truth_95_times_in_100(seeds):
    chance, covered_cost, covered_facts, runs = random.Random(seeds), 0, 0, 1500
    for _ in range(runs):
        conversations = [chance.lognormvariate(0, 1) for _ in range(seeds)]
        low, high = CostRatio.typical(costs(chance, conversations, 0.8), costs(chance, conversations)).interval
        covered_cost += low <= -0.2 <= high
        low, high = mean_interval([chance.binomialvariate(53, 0.6) for _ in range(seeds)])
        covered_facts += low <= 53 * 0.6 <= high
    assert covered_cost / runs == pytest.approx(0.95, abs=0.015)
    assert covered_facts / runs == pytest.approx(0.95, abs=0.02)


@pytest.mark.parametrize("conversations", [5, 30])
def test_the_interval_of_a_total_bill_covers_the_truth_though_sizes_differ_widely(conversations):
    chance, covered, runs = random.Random(conversations), 0, 1000
    for _ in range(runs):
        sizes = [chance.lognormvariate(0, 1) for _ in range(conversations)]
        low, high = CostRatio.of_totals(costs(chance, sizes, 0.8), costs(chance, sizes)).interval
        covered += low <= -0.2 <= high
    assert 0.935 <= covered / runs <= 0.99


@cache
def usual_seed(strategy, fits):
    return measure(record(strategy, fits=fits), FLAT)


def supported_share(rows, seeds, runs, *, control_fits=True, best_factor=1.0):
    chance, supported = random.Random(rows * seeds), 0
    for _ in range(runs):
        conversations = [chance.lognormvariate(0, 0.3) for _ in range(seeds)]
        table = []
        for index in range(rows):
            name = f"s{index}" if index else "none"
            usual = usual_seed(name, fits=control_fits or index > 0)
            drawn = costs(chance, conversations, best_factor if index == 1 else 1)
            figures = {seed: replace(usual.metrics, seed_usd=usd, seed_usd_low=usd) for seed, usd in drawn.items()}
            table.append(Row.of(name, [replace(usual, seed=seed, metrics=one) for seed, one in figures.items()]))
        supported += decide(Ranking(cell(), table, frozenset(range(seeds)), Bar())).supported
    return supported / runs


@pytest.mark.parametrize(("rows", "seeds", "runs", "fits"), [(2, 3, 600, True), (3, 5, 300, False), (20, 3, 100, True)])
def test_equal_strategies_are_called_different_in_no_more_than_5_runs_in_100(rows, seeds, runs, fits):
    sampling_error = math.sqrt(0.05 * 0.95 / runs)
    assert supported_share(rows, seeds, runs, control_fits=fits) <= 0.05 + 2 * sampling_error


def test_a_real_saving_is_found():
    assert supported_share(5, 5, 50, best_factor=0.6) > 0.9


def test_mcnemar_is_exact_and_looks_only_at_seeds_that_disagree():
    passes = dict(enumerate([True] * 8 + [False] * 1 + [True] * 30))
    reference = dict(enumerate([False] * 8 + [True] * 1 + [True] * 30))
    assert mcnemar(passes, reference) == pytest.approx(2 * 10 / 512)
    assert mcnemar(passes, passes) == 1
