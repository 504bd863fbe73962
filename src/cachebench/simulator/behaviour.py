"""How the simulated model writes."""

from pydantic import BaseModel, ConfigDict


class ModelBehaviour(BaseModel):
    """docs/reference/simulated-model.md says which published figure each default comes from."""

    model_config = ConfigDict(frozen=True)

    reply_tokens: int
    reply_spread: float = 0.25
    echo_share: float = 0.6
    values_per_sentence: int = 2
    record_share: float = 1.0
    length_share: float = 0.9
    summary_tokens: int = 140
