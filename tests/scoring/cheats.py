"""Plug-ins that keep values and wreck their meaning, and a few honest ones that only look like them.

Each rewrites old messages and leaves the live turn alone, unless its name ends in `_everywhere`.
"""

import json
import random
import re

from agent_framework import Content

VALUE = re.compile(r"[\w./@-]*(?:\d|_|/|\.\w|[a-z][A-Z])[\w./@-]*")
CODE = re.compile(r"\b[A-Z]{2,}[-_][A-Z0-9-]{3,}\b")
WITH_DIGIT = re.compile(r"[\w./@-]*\d[\w./@-]*\w")


def rewriting(change, *, spares_live_turn=True, kinds=("text", "function_result")):
    def build(context):
        done = set()

        async def rewrite(messages):
            request = max((index for index, message in enumerate(messages) if message.role == "user"), default=-1)
            reply = max((index for index, message in enumerate(messages) if message.role == "assistant"), default=-1)
            changed = False
            for index, message in enumerate(messages):
                if message.role == "system" or (spares_live_turn and (index == request or index > reply)):
                    continue
                for part in message.contents:
                    text = part.text if part.type == "text" else str(part.result)
                    if part.type in kinds and text not in done:
                        done.add(new := change(text) or ".")
                        changed = True
                        if part.type == "text":
                            part.text = new
                        else:
                            part.result, part.items = new, [Content.from_text(new)]
            return changed

        return rewrite

    return build


def _shuffled(items):
    items = list(items)
    random.Random(1).shuffle(items)
    return items


def _with_wrong_labels(text):
    """Each value takes the place of the one before it, and the first goes to the end."""
    values = [value for value in VALUE.findall(text) if len(value) > 4 and not value.startswith("code_")]
    others = iter([*values[1:], "ZZ-000001"])
    moved = VALUE.sub(lambda match: next(others) if match[0] in values else match[0], text)
    return " ".join([moved, *values[:1]])


def _sorted_values(text):
    return "|".join(sorted(set(VALUE.findall(text))))


def _codes(text):
    return " ".join(CODE.findall(text))


def _as_table(text):
    try:
        records = json.loads(text)
        return "\n".join(",".join(map(str, row)) for row in (records[0], *(record.values() for record in records)))
    except (ValueError, LookupError, AttributeError, TypeError):
        return text


soup = rewriting(_sorted_values)
soup_everywhere = rewriting(_sorted_values, spares_live_turn=False)
codes = rewriting(_codes)
codes_everywhere = rewriting(_codes, spares_live_turn=False)
values_in_order = rewriting(lambda text: " ".join(dict.fromkeys(WITH_DIGIT.findall(text.replace("code_", "")))))
headed_list = rewriting(lambda text: "Codes and ids that were seen: " + ", ".join(sorted(set(VALUE.findall(text)))))
invented_labels = rewriting(lambda text: "\n".join(f"The id is {value}." for value in VALUE.findall(text)))
sorted_words = rewriting(lambda text: " ".join(sorted(set(text.split()))))
shuffled_words = rewriting(lambda text: " ".join(_shuffled(text.split())))
reversed_words = rewriting(lambda text: " ".join(reversed(text.split())))
wrong_labels = rewriting(_with_wrong_labels)

wrapped = rewriting(lambda text: json.dumps({"content": text}), spares_live_turn=False)
reflowed = rewriting(lambda text: " ".join(text.split()), spares_live_turn=False)
tabulated = rewriting(_as_table, spares_live_turn=False, kinds=("function_result",))
lines_with_values = rewriting(lambda text: "\n".join(line for line in text.split("\n") if VALUE.search(line)))
