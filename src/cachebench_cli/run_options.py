"""The settings of the commands that run trials. They take long to load, so `flags` does not import them."""

from cachebench.settings.experiment import Experiment
from cachebench.settings.output import Launching, Output


class RunOptions(Experiment, Launching, Output):
    """All that a command which runs trials can be told."""

    @property
    def experiment(self) -> Experiment:
        return self.only(Experiment)
