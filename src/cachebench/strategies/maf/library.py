"""The one place that imports maf-compaction, and the one private name that is needed of it."""

import warnings

with warnings.catch_warnings():
    # Its minor version is pinned, which is the answer to this notice.
    warnings.filterwarnings("ignore", message="maf_compaction is experimental")
    import maf_compaction as maf
    from maf_compaction._request import RECALL_PROMPT_KEY

__all__ = ["RECALL_PROMPT_KEY", "maf"]
