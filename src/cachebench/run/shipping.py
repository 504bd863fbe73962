"""The code to ship one row of one cell."""

from cachebench.analysis.report import Report
from cachebench.providers.routes import SIM
from cachebench.run.plan import CellPlan
from cachebench.settings.experiment import CONTROL
from cachebench.strategies.catalog import find
from cachebench.trial.agent_code import agent_code


def code_to_ship(plan: CellPlan, strategy: str) -> str:
    """Return a Python module whose `build_agent` sends the requests that `strategy` was measured with."""
    spec = next((spec for spec in plan.entries if spec.name == strategy), None) or find(strategy)
    records = () if plan.setup.agent.provider == SIM else plan.stored(lambda warning: None)
    dropped = {option for record in records if record.strategy == strategy for option in record.dropped_options}
    return agent_code(plan.setup, spec, dropped=dropped)


def code_for_winner(plan: CellPlan, report: Report) -> dict[str, str]:
    """Map the cell's id to the code that ships its winner, unless that is the control or there is none."""
    winners = {cell.cell.id: cell.decision.winner for cell in report.cells}
    return {cell: code_to_ship(plan, row.strategy) for cell, row in winners.items() if row and row.strategy != CONTROL}
