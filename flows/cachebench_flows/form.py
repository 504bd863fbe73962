"""Give a flow's parameter the description that its setting has."""

from typing import Any

from pydantic import Field

from cachebench.settings.base import Group


def described(model: type[Group], name: str) -> Any:
    return Field(description=model.model_fields[name].description)
