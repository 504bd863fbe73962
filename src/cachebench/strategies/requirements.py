"""Whether a library that a strategy needs can be trusted beside the installed framework."""

from functools import cache
from importlib.metadata import PackageNotFoundError, requires, version

from packaging.requirements import Requirement

FRAMEWORK = "agent-framework-core"


@cache
def why_unusable(distribution: str | None) -> str | None:
    """Go by what the library declares: on a newer framework it may import, and yet compact otherwise."""
    if distribution is None:
        return None
    try:
        declared = [Requirement(line) for line in requires(distribution) or ()]
    except PackageNotFoundError:
        return f"{distribution} is not installed"
    installed = version(FRAMEWORK)
    for requirement in declared:
        if requirement.name == FRAMEWORK and not requirement.specifier.contains(installed, prereleases=True):
            supported = ",".join(sorted(map(str, requirement.specifier), reverse=True))
            return f"{distribution} {version(distribution)} needs {FRAMEWORK}{supported}, and {installed} is installed"
    return None
