"""What a strategy kept: facts with their meaning, passages, whole steps, the plan, the truth, and the live turn."""

# Raised whenever the same prompts would get another score, so that old and new records do not pool.
REVISION = 3
