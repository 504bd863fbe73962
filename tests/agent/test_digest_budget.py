"""The budget holds for any script and for encoded data, as a real tokenizer counts them."""

import base64
import json
import random

import pytest

from cachebench.prompts.tokens import get_tokenizer
from tests.agent.scripted import ScriptedClient, Step, Turn, prose, text_of
from tests.agent.test_digest import play

BUDGET = 4_000
chance = random.Random(0)


def letters(first, last, count=12_000):
    return "".join(chr(chance.randint(first, last)) if n % 7 else " " for n in range(count))


CHEAP = {"English": prose(2_500), "Russian": "груз покинул склад утром и будет доставлен получателю вечером\n" * 50}
DEAR = {
    "JSON": json.dumps([[f"K{chance.randrange(10**6)}", chance.random()] for _ in range(900)]),
    "base64": base64.b64encode(chance.randbytes(15_000)).decode(),
    "hex": chance.randbytes(12_000).hex(),
    "no language": letters(ord("a"), ord("z")),
    "genome": "".join(chance.choices("ACGT", k=20_000)),
    "emoji": letters(0x1F600, 0x1F64F),
    "Tigrinya": letters(0x1200, 0x1370),
    "Tibetan": letters(0x0F40, 0x0F69),
    "Chinese": letters(0x4E00, 0x9FA0),
    "Korean": letters(0xAC00, 0xD7A0),
    "Braille": letters(0x2800, 0x28FF),
}


class Billed(ScriptedClient):
    def _answer(self, messages, options):
        contents, usage = super()._answer(messages, options)
        self.bills[-1] = 100 + get_tokenizer("tiktoken").count_tokens(text_of(messages)) + 4 * len(messages)
        return contents, usage | {"input_token_count": self.bills[-1]}


@pytest.mark.parametrize("kind", DEAR)
@pytest.mark.parametrize("before", CHEAP)
def test_a_huge_result_is_clipped_to_the_budget_whatever_was_billed_before(before, kind, caplog):
    results = [CHEAP[before]] * 3 + [DEAR[kind], "ok"]
    client, _, _ = play([Turn("Read them.", [Step([result]) for result in results])], BUDGET, client=Billed())

    assert BUDGET / 4 < max(client.bills[4:]) <= BUDGET
    assert DEAR[kind][:100] in text_of(client.prompts[4])
    assert not caplog.records
