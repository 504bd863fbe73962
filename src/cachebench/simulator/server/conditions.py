"""How the server misbehaves, and how slowly."""

from typing import Annotated, Literal

from pydantic import Field

from cachebench.settings.base import Count, Group, Positive, setting

type Injected = Literal["throttled", "failed", "dropped"]


class Conditions(Group):
    """Latency and faults."""

    latency: Annotated[float, Field(ge=0)] = setting(0.0, "Seconds before each answer.")
    throttle_every: Count = setting(0, "Answer every Nth request with a 429.")
    retry_after: Annotated[float, Field(ge=0)] = setting(0.1, "Seconds that a 429 asks the client to wait.")
    fail_every: Count = setting(0, "Answer every Nth request with a 500.")
    drop_every: Count = setting(0, "Drop the connection on every Nth request.")
    outage_after: Count | None = setting(None, "After this many requests, answer 503.")
    outage_requests: Positive | None = setting(None, "Length of that outage, in requests. Default: for good.")
    context_limit: Positive | None = setting(None, "Refuse a longer prompt. Default: the model's listed window.")
    reasoning_tokens: Count = setting(0, "Output tokens billed for the thinking in each answer that has any.")
    api_key: str | None = setting(None, "Refuse any other key with a 401.")

    def fault_for(self, number: int) -> tuple[Injected, int] | None:
        """Return the fault and HTTP status for the request numbered `number`, from 1."""
        if self.outage_after is not None and 0 < number - self.outage_after <= (self.outage_requests or number):
            return "failed", 503
        schedule: tuple[tuple[int, Injected, int], ...] = (
            (self.throttle_every, "throttled", 429),
            (self.fail_every, "failed", 500),
            (self.drop_every, "dropped", 0),
        )
        return next(((fault, status) for every, fault, status in schedule if every and number % every == 0), None)
