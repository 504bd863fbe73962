from pathlib import Path

import pytest


@pytest.mark.parametrize(
    ("arguments", "mention"),
    [
        ("--strategies truncaton", "did you mean truncation"),
        ("--strategies truncation,Truncation", "twice"),
        ("--strategies ,", "--strategies"),
        ("--price-input -1", "--price-input"),
        ("--price-input nan", "finite"),
        ("--price-input 1 --price-output inf", "--price-output"),
        ("--price-cached 0.1", "--price-input"),
        ("--price-input 1 --long-context-threshold 5", "--price-long-input"),
        ("--fill 0.05", "raise --fill"),
        ("--fill 11", "--fill"),
        ("--min-correctness 1.5", "--min-correctness"),
        ("--context-window 2000", "--max-output-tokens"),
        ("--context-window 100000000 --fill 10", "limit"),
        ("--repeats 0", "--repeats"),
        ("--repeats many", "--repeats"),
        ("--agent fancy", "harness"),
        ("--tool-turns 2", "--tool-turns"),
        ("--strategies all --trigger-fraction 0.95", "fallback_fraction"),
        ("--summary-options-json [1]", "JSON object"),
        ("--summary-backoff-seconds 5", "together"),
        ("--no-such-flag", "--no-such-flag"),
        ("--config missing.toml", "missing.toml"),
        ("--no-prefect --runner dask", "--no-prefect"),
        ("opnai:m", "did you mean openai"),
        ("openai:gpt-5.6-luna", "OPENAI_API_KEY"),
    ],
)
def test_bad_input_gets_one_sentence_and_starts_nothing(cli, arguments, mention):
    assert cli("live", *arguments.split()).refused(mention)
    assert not Path("runs").exists()


def test_names_ignore_case_spaces_and_dashes(live):
    result = live(strategies="Sliding-Window, TOOL_RESULT", agent="Harness")
    assert set(result.rows) == {"none", "sliding_window", "tool_result"}


CONFIG = "# Small.\nContext_Window = 9000\n\n[workload]\nmarkers-per-tool = 2\nstrategies = ['Truncation']\nfill = 2"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_config_file_gives_settings_and_flags_override_it(cli, encoding, newline):
    Path("c.toml").write_text(CONFIG, encoding=encoding, newline=newline)
    result = cli("live", "--config", "c.toml", "--fill", 0.9, "--repeats", 1, "--no-prefect", "--format", "json")
    assert (result.cell["context_window"], result.cell["fill"], result.rows["truncation"]["facts_total"]) == (
        9000,
        0.9,
        17,
    )


@pytest.mark.parametrize(
    ("line", "mention"),
    [
        ("contxt-window = 1", "line 2: There is no setting 'contxt_window' (did you mean context_window?)"),
        ("repeats = -1", "line 2: --repeats"),
        ("repeats = true", "line 2: --repeats"),
        ("FILL = 2", "line 2: fill is set twice"),
        ("repeats = ", "line 2"),
        ("x = " + "[" * 100_000, "nests"),
        ("# " + "x" * 1_000_000, "limit"),
        ("agent = 'caf\xe9'", "line 2: this is not UTF-8"),
    ],
    ids=lambda value: value[:20],
)
def test_a_wrong_config_names_its_file_and_line(cli, line, mention):
    Path("c.toml").write_text(f"fill = 1\n{line}\n\n", encoding="latin-1")
    assert cli("live", "--config", "c.toml").refused("c.toml", mention)
