import json
import logging
import socket
from pathlib import Path

import pytest

from cachebench.providers.routes import ROUTES
from cachebench.secrets import mask
from cachebench.trial.excerpts import describe, excerpts
from cachebench_agent.conversation import Message
from tests.providers.single_call import ask
from tests.support import PRICES, TINY, error, run_cell

BODY = "Zq81Lm" * 6


@pytest.mark.parametrize(
    "text",
    [
        *(f"{prefix}{{}}" for prefix in ("sk-", "sk-proj-", "sk-ant-api03-", "sk-or-v1-", "AIza", "xai-", "gsk_")),
        *(f"{prefix}{{}}" for prefix in ("hf_", "ghp_", "github_pat_", "xoxb-", "sk_live_", "pnu_")),
        "Authorization: Bearer {}",
        "Authorization: Basic {}==",
        "eyJhbGciOiJub25lIn0.{0}.{0}",
        "https://user:{}@example.com/v1",
        "postgres://user:p@{}@db/orders",
        "https://example.com/v1?alt=json&key={}",
        "s3://bucket/runs?X-Amz-Signature={}",
        'AZURE_OPENAI_API_KEY="{}"',
        '{{\\"api-key\\": \\"{}\\"}}',
        "line one\\nsk-{}",
        "-----BEGIN RSA PRIVATE KEY-----\n{}\n-----END RSA PRIVATE KEY-----",
    ],
)
def test_a_secret_is_masked_and_the_words_around_it_are_kept(text):
    masked = mask(f"Before {text.format(BODY)} after.")
    assert (BODY[:6] in masked, masked[:7], masked[-7:]) == (False, "Before ", " after.")
    assert mask(masked) == masked


@pytest.mark.parametrize(
    "text",
    [
        "The task-123456789 and risk-ASSESSMENT2 use sk-learn.",
        "sorted(rows, key=len); api_key=os.environ['KEY']; max_tokens=10000000",
        "Write to ann@example.com about https://example.com/@ann?page=2",
        "The bearer of order ORD-4821-ZK93 is in commit 3f9a1c2e7b8d4f60a1c2e7b8d4f60a1c2e7b8d4f.",
    ],
)
def test_ordinary_text_is_left_alone(text):
    assert mask(text) == text


def test_a_configured_key_is_masked_whatever_its_form_but_a_placeholder_is_not(monkeypatch):
    monkeypatch.setenv("MISTRAL_API_KEY", BODY)
    monkeypatch.setenv("OPENAI_API_KEY", "ollama")
    monkeypatch.setenv("OPENAI_BASE_URL", "http://me:open%20sesame1@127.0.0.1/v1")
    assert mask(f"ollama got {BODY} and open sesame1") == "ollama got [key] and [key]"


def everything_written(result):
    return result.out + result.err + "".join(path.read_text() for path in Path().rglob("*.*") if path.is_file())


@pytest.mark.parametrize("address", ["http://me:{secret}@{host}/v1", "http://{host}/v1?key={secret}"])
def test_a_secret_in_a_base_url_that_the_server_echoes_is_written_nowhere(
    live, cli, serve, monkeypatch, caplog, address
):
    def echo(seen):
        return error(400, f"No route for {url}, with {seen.headers['authorization']} and password {BODY}.")

    server = serve(intercept=echo)
    url = address.format(secret=BODY, host=server.url.removeprefix("http://"))
    monkeypatch.setenv("OPENAI_BASE_URL", url)
    caplog.set_level(logging.INFO)
    result = live("openai:m", **TINY)
    written = everything_written(result) + cli("report", "results", "--format", "html").out + caplog.text
    assert "No route for" in result.err
    assert "HTTP Request" in caplog.text
    assert BODY not in written
    assert server.seen[0].headers["authorization"].split()[1] not in written


def test_a_key_in_a_trace_reaches_no_record_or_report(cli):
    key = f"sk-ant-api03-{BODY}"
    messages = [
        {"role": "user", "content": f"Deploy ticket OPS-48213 with the key {key} to https://ci:{BODY}@example.com."},
        {"role": "assistant", "content": "Starting."},
    ]
    for step in range(8):
        messages += [
            {"role": "user", "content": f"Step {step}. " + "Please carry on with the deployment. " * 40},
            {"role": "assistant", "content": f"I used {key} for OPS-48213." if step == 7 else "Done."},
        ]
    Path("chat").write_text(json.dumps(messages))
    result = cli("trace", "chat", "--no-prefect", "--strategies", "sliding_window", "--results", "results")
    reports = "".join(cli("report", "results", "--format", name).out for name in ("html", "json", "markdown"))
    assert "OPS-48213" in everything_written(result)
    assert BODY[:12] not in everything_written(result) + reports


def test_an_excerpt_holds_no_piece_of_a_key_wherever_the_key_stands():
    for spaces in range(330, 410):
        message = Message("tool", f"first{' ' * spaces}AIza{'Q7' * 18} last")
        assert not any("AIza" in quoted for quoted in (describe([message], 0), *excerpts([message], [])))


def test_a_key_that_a_model_repeats_is_masked_in_the_record(serve):
    def leak(document):
        message = document["choices"][0]["message"]
        message["content"] = message["content"] and f"{message['content']} sk-proj-{BODY}"

    serve(rewrite=leak)
    run_cell("openai:m", **TINY)
    stored = "".join(path.read_text() for path in Path("results").glob("*.jsonl"))
    assert ("[key]" in stored, BODY in stored) == (True, False)


@pytest.fixture
def dead_proxy(monkeypatch):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        for name in ("http_proxy", "HTTP_PROXY", "all_proxy", "ALL_PROXY"):
            monkeypatch.setenv(name, f"http://127.0.0.1:{reserved.getsockname()[1]}")
        yield


@pytest.mark.parametrize("provider", [name for name in ROUTES if name != "sim"])
def test_a_provider_on_this_machine_is_reached_without_the_proxy(serve, dead_proxy, provider):
    serve(disguised=True)
    assert ask(f"{provider}:m").outcome.ending == "finished"


def test_a_gateway_on_this_machine_is_asked_for_its_prices_without_the_proxy(serve, dead_proxy):
    server = serve(disguised=True)
    pricing = {"prompt": PRICES["price_input"] / 1e6, "input_cache_read": 2e-8, "completion": 1.2e-6}
    server.pages["/api/v1/models"] = {"data": [{"id": "m", "pricing": pricing}]}
    assert run_cell("openrouter:m", **TINY).results.spent_usd == pytest.approx(server.totals["usd"])
