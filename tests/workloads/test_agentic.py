import pytest

import cachebench
from cachebench.prompts.tokens import get_tokenizer
from cachebench.settings.experiment import Experiment
from cachebench.trial.controller import RunController
from cachebench.workloads.script_sizes import billed_steps, fixed_tokens, prompt_sizes
from cachebench.workloads.sources import source_for
from tests.support import PRICES, records

SMALL = {"workload": "agentic", "context_window": 30_000, "fill": 1.2, "repeats": 1, "results": "results"}


def source(token_scale=1.0, **settings):
    return source_for(Experiment.parse(SMALL | settings).cell_settings, token_scale)


@pytest.mark.parametrize("scale", [1.0, 1.4])
@pytest.mark.parametrize("seed", [1, 2, 3])
def test_a_session_reaches_the_fill_in_the_providers_tokens(seed, scale):
    workload, tokenizer = source(scale).workload(seed), get_tokenizer("estimator", scale)
    assert max(prompt_sizes(workload, tokenizer)) == pytest.approx(36_000, rel=0.03)
    assert fixed_tokens(workload, tokenizer) == pytest.approx(9000, rel=0.01)


def test_a_session_is_tool_loops_with_pauses_and_edits_of_what_was_read():
    workloads = [source(context_window=60_000).workload(seed) for seed in range(1, 5)]
    steps = [step for workload in workloads for step in billed_steps(workload)]
    sizes = sorted(len(result) for step in steps for result in step.results)
    assert len(steps) > 5 * sum(len(workload.turns) for workload in workloads)
    assert sizes[-1] > 10 * sizes[len(sizes) // 2]
    assert any(step.gap > 300 for step in steps)
    assert all(workload.facts and workload.passages for workload in workloads)
    assert len({workload.turns for workload in workloads}) == 4


def test_the_control_keeps_everything_and_truncation_fits_beside_the_prefix():
    (table,) = cachebench.benchmark(**SMALL, seed_offset=1, strategies="truncation,sliding_window").tables
    rows = {row.strategy: row for row in table.rows}
    assert (rows["none"].acc1_pct, rows["none"].passages_kept_pct, rows["none"].dq_pct) == (100, 100, 100)
    assert (rows["truncation"].dq_pct, rows["sliding_window"].acc1_pct < 90) == (0, True)


@pytest.mark.parametrize(
    "provider", ["openai-responses:gpt-5.6-luna", "anthropic:claude-sonnet-5-5", "openai:gemini-3-pro-preview"]
)
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_it_runs_on_a_real_client_and_costs_what_the_server_billed(serve, provider):
    server = serve(disguised=True, model=provider.partition(":")[2])
    # The framework's truncation can leave a call with no request before it, which Gemini refuses.
    strategy = "deep_truncation" if "gemini" in provider else "truncation"
    results = cachebench.benchmark(provider, **SMALL | {"context_window": 12_000}, strategies=strategy)
    assert (results.problem, results.tables[0].evidence) == (None, "live")
    assert sum(call.input for record in records() for call in record.calls) == server.totals["input_tokens"]


def test_a_fill_too_small_for_a_session_is_refused():
    with pytest.raises(cachebench.InputError, match="raise --fill"):
        source(fill=0.05)


@pytest.mark.parametrize("waits", [False, True])
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_live_run_waits_out_the_pauses_only_if_asked(serve, monkeypatch, waits):
    async def note(self, seconds):
        waited.extend([seconds] if seconds else [])
        return 0.0

    waited, settings = [], {"context_window": 12_000, "fill": 0.6}
    monkeypatch.setattr(RunController, "wait", note)
    serve(disguised=True)
    cachebench.benchmark("openai:m", **SMALL | settings | PRICES, strategies="none", wait_for_pauses=waits)
    gaps = [step.gap for step in billed_steps(source(**settings).workload(1)) if step.gap]
    assert gaps
    assert waited == (gaps if waits else [])
