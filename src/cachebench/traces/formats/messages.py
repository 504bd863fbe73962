"""Plain messages with a role and content, or logged requests, in the dialect of any provider's API."""

from cachebench.traces.fields import holds
from cachebench.traces.formats import Format, Rank
from cachebench.traces.layouts import conversations_in, is_asked

FORMAT = Format("messages", lambda record: holds(record, is_asked), conversations_in, Rank.ANY_MESSAGES)
