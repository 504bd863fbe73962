"""The work that both example agents do. It is made up, and worded so that sim-server's model can follow it."""

import random
import secrets

MODEL = "gpt-5.5"
CONVERSATIONS, CRATES = 3, 20
# Each run has its own warehouse, or it would read the cache of the run before, and look cheaper than it is.
INSTRUCTIONS = (
    f"You inspect crates in warehouse {secrets.randbelow(10**9):09}. "
    "Reply in at most five words, unless you are asked for a list."
)
GOODS = ("kettles", "desk lamps", "rucksacks", "toasters", "headphones", "tents", "blenders", "cameras")
STATES = ("dry and intact", "dented at one corner", "wrapped twice", "labelled by hand", "lighter than declared")


def questions(shift: int) -> list[str]:
    """The last question needs something from every earlier tool result, which tests what a strategy keeps."""
    orders = [f"Shift {shift}, crate {crate}: please call inspect_crate now." for crate in range(1, CRATES + 1)]
    return [*orders, "Which seals did inspect_crate return? List each one exactly."]


_random = random.Random(0)


def inspect_crate() -> str:
    """Inspect the next crate."""
    boxes = [f"A box of {_random.choice(GOODS)} is {_random.choice(STATES)}." for _ in range(150)]
    boxes.insert(75, f"seal = TL-{_random.getrandbits(24):06X}")
    return "\n".join(boxes)


def list_docks() -> str:
    """List the loading docks that are free."""
    return "north, east"
