from tests.support import SHORT, run_cell

PLUGIN = """
from agent_framework import Message

def summarising(ask):
    def build(context):
        async def compact(messages):
            start = max(index for index, message in enumerate(messages) if message.role == "user")
            old = [message for message in messages[:start] if message.role != "system"]
            if len(old) < 8:
                return False
            names = {part.call_id: part.name for each in old for part in each.contents if part.type == "function_call"}
            lines = [
                f"{names[part.call_id]}: {part.result}" if part.call_id else f"[{each.role}] {part.text}"
                for each in old
                for part in each.contents
                if part.type in ("text", "function_result")
            ]
            request = [Message(role, [text]) for role, text in ask("\\n".join(lines))]
            reply = await context.summarizer.get_response(request)
            messages[start - len(old) : start] = [Message("assistant", [reply.text])]
            return True
        return compact
    return build

ORDER = "Summarise this conversation, and keep every code."
as_system = summarising(lambda text: [("system", ORDER), ("user", text)])
before = summarising(lambda text: [("user", f"{ORDER}\\n\\n{text}")])
after = summarising(lambda text: [("user", text), ("user", ORDER)])
obscure = summarising(lambda text: [("system", "Fasse dich kurz."), ("user", text)])
"""


def test_a_request_for_a_summary_is_recognised_wherever_it_stands_or_the_row_is_flagged(tmp_path):
    (tmp_path / "own.py").write_text(PLUGIN)
    names = [f"own.py:{name}" for name in ("as_system", "before", "after", "obscure")]
    rows = run_cell(strategies=",".join(names), **SHORT | {"fill": 0.7, "filler_tokens": 900}).rows
    *recognised, obscure = (rows[name] for name in names)
    for row in recognised:
        assert row["facts_kept"] == rows["none"]["facts_kept"]
        assert ("WRITTEN" in row["flags"], "UNRECOGNISED" in " ".join(row["flags"])) == (True, False)
    assert "UNRECOGNISED" in " ".join(obscure["flags"])
