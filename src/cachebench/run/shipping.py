"""The code to ship one row of one cell."""

from cachebench.analysis.report import Report
from cachebench.providers.routes import SIM
from cachebench.reports.doors import choice_outside_framework, is_outside_framework, ships_anywhere, transport_code
from cachebench.run.cell import CellPlan
from cachebench.strategies.catalog import find
from cachebench.trial.agent_code import agent_code


def code_to_ship(plan: CellPlan, strategy: str, *, outside_framework: str | None = None) -> str:
    """Return a Python module that makes an agent send the requests that `strategy` was measured with.

    For recordings of another kind of agent it begins with the transport, if that can run `strategy`, or else the
    strategy named as `outside_framework`.
    """
    spec = next((spec for spec in plan.entries if spec.name == strategy), None) or find(strategy)
    records = () if plan.setup.agent.provider == SIM else plan.stored()
    dropped = {option for record in records if record.strategy == strategy for option in record.dropped_options}
    cell = plan.setup.cell
    if not is_outside_framework(cell):
        return agent_code(plan.setup, spec, dropped=dropped)
    parts = [transport_code(cell)] if ships_anywhere(cell, outside_framework or strategy) else []
    note = "" if ships_anywhere(cell, strategy) else "# The strategy below runs only in Microsoft Agent Framework.\n"
    return "\n\n".join([*parts, note + agent_code(plan.setup, spec, dropped=dropped, local_imports=True)])


def code_for_winner(plan: CellPlan, report: Report) -> dict[str, str]:
    """Map the cell's id to the code that ships its winner, unless that is the control or there is none."""
    code = {}
    for cell in report.cells:
        if (winner := cell.decision.winner) and not winner.is_control:
            other = choice_outside_framework(cell)
            code[cell.cell.id] = code_to_ship(
                plan, winner.strategy, outside_framework=other.strategy if other else None
            )
    return code
