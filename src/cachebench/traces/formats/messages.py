"""Plain messages with a role and content, or logged requests, in the dialect of any provider's API."""

from cachebench.traces.formats import Format, Rank
from cachebench.traces.layouts import conversations_in

FORMAT = Format("messages", lambda record: True, conversations_in, Rank.ANY_MESSAGES)
