"""The bar that a strategy must clear to be recommended."""

from typing import Annotated

from pydantic import Field

from cachebench.settings.base import Group, Share, setting

DEFAULT_BAR = 0.9

Percent = Annotated[float, Field(ge=0, le=100)]


class VerdictSettings(Group):
    """Verdict."""

    min_correctness: Share | None = setting(
        None, "The bar: a strategy's acc1 over the control's. Default: as recorded, or 0.9."
    )
    min_passages_pct: Percent | None = setting(
        None, "A second bar: the share of needed passages that it must keep. Default: as recorded, or none."
    )
