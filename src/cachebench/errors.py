"""The errors that modules share. All that cachebench raises for its user derives from `CachebenchError`."""


class CachebenchError(Exception):
    """An error whose message is written for the user."""


class InputError(CachebenchError):
    """A setting, file or variable is wrong. Nothing was spent."""


class UnlistedPrice(InputError):
    """No price list has the model."""


class RunStopped(CachebenchError):
    """No trial can go on: a bad key, a dead endpoint, the spend cap or an interrupt."""


class StoreError(RunStopped):
    """A record could not be written where the results go."""


class SeedFailed(CachebenchError):
    """One trial failed in a way that another attempt would repeat."""


class TransientFailure(SeedFailed):
    """One trial failed, and another attempt may succeed."""
