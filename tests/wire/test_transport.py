"""The transport in the real SDKs, against the strict sim-server."""

import pytest

from cachebench.pricing.lists import listed_rates
from cachebench_agent import Transport
from tests.wire.support import FIRST_SEAL, LOOPS, MODELS, QUESTION, lines_of

BUDGET = 8_000


def priced(serve, model, **options):
    return serve(model=model, rates=listed_rates(model, None), **options)


@pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
@pytest.mark.parametrize("api", LOOPS)
def test_a_compacted_agent_fits_recalls_and_audits_to_the_books(serve, cli, tmp_path, caplog, api, stream):
    server, log = priced(serve, MODELS[api], context_limit=BUDGET), tmp_path / "calls.jsonl"
    transport = Transport(record=log, digest=BUDGET)
    agent = LOOPS[api](server.url, transport=transport, stream=stream).inspect(9)

    assert FIRST_SEAL in agent.say(QUESTION)
    assert (server.totals["refused"], caplog.messages) == (0, [])
    lines = lines_of(log)
    assert (len(lines), len({line["thread"] for line in lines})) == (19, 1)
    assert "compaction" in lines[-1]
    assert cli("audit", log, "--format", "json").data["usd"] == pytest.approx(server.totals["usd"])
