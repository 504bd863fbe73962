"""Generate a support agent's recording, for the demo and the docs' examples.

Usage: python scripts/sample_logs.py FOLDER [--fixed]

The agent makes a common mistake: its instructions hold the current time. With --fixed, it puts the time into each
question instead. Nothing here is real: a script wrote the conversations, and the simulator billed them.
"""

import json
import random
import sys
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cachebench.prompts.prompt import Prompt
from cachebench.prompts.tokens import usual_token_scale
from cachebench.settings.simulator import SimulatorSettings
from cachebench.simulator.engine import CompletionRequest, Simulator
from cachebench.simulator.model import Reply
from cachebench.simulator.profile import profile_for
from cachebench_agent.conversation import Message, ToolCall, ToolSpec, Usage
from cachebench_agent.recording.log import LoggedCall, LogWriter

MODEL = "claude-sonnet-4-6"
START = datetime(2026, 9, 1, 9, tzinfo=UTC)
CONVERSATIONS = 12

PRODUCTS = ("kettle", "desk lamp", "rucksack", "toaster", "headphones", "tent", "blender", "office chair", "camera")
PROBLEMS = ("has not arrived", "came damaged", "was charged twice", "is the wrong model", "stopped working")
TOWNS = ("Leeds", "Ghent", "Porto", "Malmo", "Graz", "Lyon", "Turin", "Brno")
POLICIES = "\n".join(
    f"If a {product} {problem}, check the order first, and offer a refund within {14 + 2 * n} days of delivery."
    for n, product in enumerate(PRODUCTS)
    for problem in PROBLEMS
)
TOOLS = tuple(
    ToolSpec(name, description, {"type": "object", "properties": {argument: {"type": "string"}}})
    for name, argument, description in (
        ("list_orders", "customer", "List a customer's orders, newest first."),
        ("track_parcel", "order", "Return every scan of an order's parcel."),
        ("refund_order", "order", "Refund an order in full, to the card that paid for it."),
        ("update_address", "customer", "Change the address to which a customer's open orders are sent."),
    )
)


def script(customer: str, rng: random.Random) -> Iterator[tuple[str, ToolCall | None, object, str]]:
    """Yield each turn: the question, the tool call if there is one, its result, and the answer."""

    def call(tool: str, **arguments: str) -> ToolCall:
        return ToolCall(f"toolu_{rng.getrandbits(48):012x}", tool, json.dumps(arguments))

    orders = [
        {"order": f"ORD-{rng.randrange(10**6):06}", "item": rng.choice(PRODUCTS), "total": f"{rng.uniform(9, 400):.2f}"}
        | {"status": "shipped", "warehouse": rng.choice(TOWNS), "payment": "card", "gift": False}
        for _ in range(rng.randint(20, 45))
    ]
    complaints = [(order, rng.choice(PROBLEMS)) for order in rng.sample(orders, rng.randint(2, 4))]
    question = f"My {complaints[0][0]['item']} {complaints[0][1]}. I am customer {customer}."
    yield question, call("list_orders", customer=customer), orders, "I am sorry to hear that. Which order was it?"
    for order, problem in complaints:
        number, refund = str(order["order"]), f"RF-{rng.randrange(10**5):05}"
        scans = [
            {"scan": f"SC-{rng.randrange(10**7):07}", "depot": rng.choice(TOWNS), "event": "sorted and sent on"}
            for _ in range(rng.randint(15, 40))
        ]
        answer = f"Order {number} was last scanned in {scans[-1]['depot']}, as {scans[-1]['scan']}."
        yield f"The {order['item']} that {problem} is {number}.", call("track_parcel", order=number), scans, answer
        yield "What would I get back for it?", None, None, f"You paid {order['total']} for {number}, and get it all."
        answer = f"Done. The refund's reference is {refund}, and it takes up to five days."
        yield "Please refund it.", call("refund_order", order=number), {"reference": refund}, answer
    first = complaints[0][0]
    yield "How much was the first one again?", None, None, f"That was {first['total']}, for order {first['order']}."


def converse(number: int, provider: Simulator, log: LogWriter, *, fixed: bool) -> None:
    rng = random.Random(number)
    customer, history = f"C-{rng.randrange(10**5):05}", list[Message]()
    now = START + timedelta(days=number // 4 + 7 * fixed, hours=2 * (number % 4))

    def send(instructions: str, reply: Reply) -> None:
        prompt = Prompt(TOOLS, (Message("system", instructions), *history), MODEL)
        billed = provider.complete(
            CompletionRequest(prompt, clock=now.timestamp(), marks_opening=False, scripted_reply=reply)
        )
        usage = Usage(billed.input_tokens, billed.cached_tokens, billed.written_tokens, 0, billed.output_tokens)
        history.append(Message("assistant", reply.text, reply.calls))
        log.write(
            LoggedCall(
                request=prompt,
                reply=history[-1:],
                usage=usage,
                started=now.timestamp(),
                seconds=2.0,
                conversation=f"chat-{number + 1}",
                cache_requested=True,
            )
        )

    for question, call, result, answer in script(customer, rng):
        now += timedelta(seconds=rng.randint(15, 120))
        clock = f"The current time is {now:%Y-%m-%d %H:%M:%S}."
        lines = ["You are the support agent of an online shop.", POLICIES]
        instructions = "\n".join(lines if fixed else [lines[0], clock, lines[1]])
        history.append(Message("user", f"{question}\n{clock}" if fixed else question))
        if call:
            send(instructions, Reply(calls=(call,)))
            history.append(Message("tool", json.dumps(result), answers_call=call.id))
            now += timedelta(seconds=3)
        send(instructions, Reply(answer))


def write_logs(folder: Path, *, fixed: bool = False) -> Path:
    path = folder / "support-agent.jsonl"
    path.unlink(missing_ok=True)
    scale = usual_token_scale(MODEL)
    profile = profile_for(MODEL, SimulatorSettings(), tokenizer="estimator", reply_tokens=0, token_scale=scale)
    provider, log = Simulator(profile), LogWriter(path)
    for number in range(CONVERSATIONS):
        converse(number, provider, log, fixed=fixed)
    return path


if __name__ == "__main__":
    folders = [argument for argument in sys.argv[1:] if argument != "--fixed"]
    if len(folders) != 1 or folders[0].startswith("-"):
        sys.exit(__doc__)
    written = write_logs(Path(folders[0]), fixed="--fixed" in sys.argv)
    print(f"Generated {CONVERSATIONS} conversations of a support agent in {written}. The simulator billed them.")
