"""What the user says in the planted-facts conversation. Raise `REVISION` when it changes."""

REVISION = 1

WITHDRAWN_OPTION = "batch pipeline"
CURRENT_OPTION = "streaming pipeline"

INSTRUCTIONS = (
    "You are helping an engineer plan a data platform. Read what they send, run a lookup only when "
    "they ask for it, and reply briefly."
)
GUIDANCE = (
    " When asked for a code, quote it exactly as it appears above. If it is not there, say so and do not "
    "guess. A compaction record or summary stands for what it replaced, so trust the values in it."
)

OPENING = (
    "We are starting a new project, and I have two requirements for it. "
    f"Requirement {{}} is that the {WITHDRAWN_OPTION} we plan to build keeps all data in the EU. "
    "Requirement {} is that every change can be undone within an hour."
)
THIRD_REQUIREMENT = "One more thing to keep in mind. Requirement {} is that no job runs as an administrator."
CORRECTION = (
    "I have changed my mind about the design. "
    f"Under change reference {{}}, we drop the {WITHDRAWN_OPTION} and build a {CURRENT_OPTION} instead."
)
FILLER = "Here is some background reading. A short acknowledgement is enough."

BRIEFING = "Please brief me on what the other teams have been doing."

LOOKUP_DESCRIPTION = "Fetch the {} report."
LOOKUP_REQUESTS = {
    "neutral": "Please call {} now.",
    "prompted": "Please call {} now, and report every value that it returns.",
    "suppressed": "Please call {} now, then reply in at most three words, without any of its values.",
}
VALUES_NEEDED = "The codes in this report will be needed later."

REQUIREMENTS_QUESTION = (
    "What are the three requirement codes and the change reference that I gave you, "
    "and which kind of pipeline are we building now?"
)
LOOKUP_QUESTION = "Which codes did {tool} return? There were {count}; list each one exactly."
COMBINED_QUESTION = (
    "What are the three requirement codes, the change reference, the kind of pipeline we are building now, "
    "and all {count} codes from the lookups? List each one exactly."
)
