"""An audit for a spreadsheet."""

from dataclasses import asdict

from cachebench.auditing.calls import CAUSES
from cachebench.reports.audit.result import Audit
from cachebench.reports.data import as_csv


def render_csv(audit: Audit) -> str:
    """One row for each conversation, with a column for each cause of loss."""
    rows = []
    for conversation in audit.conversations:
        row = asdict(conversation) | {"models": " ".join(conversation.models)}
        del row["lost_usd"]
        lost = conversation.lost_usd or {}
        rows.append(row | {f"lost_{cause}_usd": lost.get(cause) for cause in CAUSES})
    return as_csv(rows)
