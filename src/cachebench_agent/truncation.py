"""Truncation in rare, deep cuts that drops the user's messages last. It rewrites nothing and keeps no state."""

from collections.abc import Sequence


def kept_after_cut(roles: Sequence[str], sizes: Sequence[int], tokens: float, kept: Sequence[int]) -> list[int]:
    """Return those of the positions in `kept` that are left when their messages are cut down to `tokens`.

    The agent's oldest steps go first, each reply together with its tool results, and then the user's oldest
    messages. Instructions, the current request, and the newest step with all that follows it always stay.
    """
    units: list[list[int]] = []
    for position in kept:
        follows_reply = bool(units) and roles[units[-1][0]] == "assistant"
        if follows_reply and roles[position] in ("tool", roles[position - 1]) and units[-1][-1] == position - 1:
            units[-1].append(position)
        else:
            units.append([position])
    newest_step = max((unit[0] for unit in units if roles[unit[0]] == "assistant"), default=0)
    request = max((position for position in kept if roles[position] == "user"), default=None)
    old = [unit for unit in units if unit[0] < newest_step and unit[0] != request]
    excess, dropped = sum(sizes[position] for position in kept) - tokens, set[int]()
    for unit in (unit for role in ("assistant", "user") for unit in old if roles[unit[0]] == role):
        if excess <= 0:
            break
        dropped.update(unit)
        excess -= sum(sizes[position] for position in unit)
    return [position for position in kept if position not in dropped]


def kept_positions(roles: Sequence[str], sizes: Sequence[int], max_tokens: float, keep_share: float) -> list[int]:
    """Return the positions of the messages to send. A prompt over `max_tokens` is cut to `keep_share` of that.

    The cuts of earlier calls are worked out again from the history. So the prompt only grows between cuts, which
    keeps the cache, and a restart or an edited history needs no special care.
    """
    kept: list[int] = []
    total = 0
    for position, role in enumerate(roles):
        kept.append(position)
        total += sizes[position]
        is_last = position + 1 == len(roles)
        ends_a_prompt = is_last or (role != "assistant" and roles[position + 1] == "assistant")
        if ends_a_prompt and total > max_tokens:
            kept = kept_after_cut(roles, sizes, max_tokens * keep_share, kept)
            total = sum(sizes[each] for each in kept)
    return kept
