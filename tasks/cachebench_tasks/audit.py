"""The tasks of an audit: read the logs, keep the result, and attach it to the run."""

from collections.abc import Callable, Sequence

from prefect import get_run_logger, task
from prefect.artifacts import create_markdown_artifact, create_table_artifact
from prefect.cache_policies import NO_CACHE
from prefect.runtime import flow_run

from cachebench.auditing.audit import audit_logs
from cachebench.reports.audit.rendered import Audit
from cachebench.reports.escaping import for_markdown
from cachebench.run.audit_history import AuditHistory
from cachebench.secrets import mask
from cachebench.settings.audit import AuditSettings


@task(name="read logs", task_run_name="read logs", cache_policy=NO_CACHE, persist_result=False)
def read_logs(paths: Sequence[str], settings: AuditSettings, reword: Callable[[str], str]) -> Audit:
    logger = get_run_logger()
    return Audit.of(audit_logs(paths, settings, lambda warning: logger.warning("%s", reword(mask(warning)))))


@task(name="keep", task_run_name="keep", cache_policy=NO_CACHE, persist_result=False)
def keep(audit: Audit, history: AuditHistory, end: float) -> None:
    get_run_logger().info("The audit is kept in %s, with a page beside it.", mask(history.add(audit, end)))


def attach(audit: Audit, opening: str, reword: Callable[[str], str]) -> None:
    """`opening` is the paragraph before the audit."""
    attempt = f"Attempt {flow_run.run_count}{', failed' * bool(audit.failures)}"
    text = "\n\n".join([for_markdown(opening), reword(audit.to_markdown())])
    create_markdown_artifact(text, key="audit", description=f"{attempt}: the audit")
    new = audit.baseline.new_findings if audit.baseline else []
    rows = [
        {
            "finding": one.what,
            "new": "yes" if one in new else "no" if audit.baseline else "unknown",
            "lost_usd": round(one.lost_usd, 4),
            "share_pct": round(one.share_pct, 1),
            "fix": one.fix,
        }
        for one in audit.findings
    ]
    if rows:
        create_table_artifact(rows, key="findings", description=f"{attempt}: the findings")
