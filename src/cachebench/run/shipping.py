"""The code to ship one row of one cell."""

from cachebench.providers.routes import SIM
from cachebench.run.plan import CellPlan
from cachebench.strategies.catalog import find
from cachebench.trial.agent_code import agent_code


def code_to_ship(plan: CellPlan, strategy: str) -> str:
    """Return a Python module whose `build_agent` sends the requests that `strategy` was measured with."""
    spec = next((spec for spec in plan.entries if spec.name == strategy), None) or find(strategy)
    records = () if plan.setup.agent.provider == SIM else plan.stored(lambda warning: None)
    dropped = {option for record in records if record.strategy == strategy for option in record.dropped_options}
    return agent_code(plan.setup, spec, dropped=dropped)
