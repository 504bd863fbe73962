"""Values that no model could guess."""

import hashlib
from collections.abc import Iterator
from itertools import count


def codes(prefix: str, seed: int) -> Iterator[str]:
    """Yield distinct codes. Each has a digit, which is how maf-compaction knows a value."""
    used: set[str] = set()
    for index in count():
        digits = hashlib.sha256(f"{prefix}/{seed}:{index}".encode()).hexdigest()[:6].upper()
        if digits not in used and not digits.isalpha():
            used.add(digits)
            yield f"{prefix}-{digits}"
