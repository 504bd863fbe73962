"""Which parts of a conversation to drop, if the user's messages are to go last."""

from collections.abc import Sequence


def groups_to_drop(roles: Sequence[str], sizes: Sequence[int], tokens: float) -> set[int]:
    """Return the positions of the groups to drop, so that the rest have at most `tokens` if that can be done.

    A group is a `system` or `user` message, or an `assistant` reply together with its tool results. The oldest replies
    go first, and then the user's oldest messages. Instructions, the current request, and the newest reply with all
    that follows it always stay.
    """
    newest_reply = max((at for at, role in enumerate(roles) if role == "assistant"), default=0)
    request = max((at for at, role in enumerate(roles) if role == "user"), default=None)
    excess, dropped = sum(sizes) - tokens, set[int]()
    for role in ("assistant", "user"):
        for at in range(newest_reply):
            if excess > 0 and roles[at] == role and at != request:
                dropped.add(at)
                excess -= sizes[at]
    return dropped
