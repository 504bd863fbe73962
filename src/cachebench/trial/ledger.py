"""A trial's account of its calls, its clock, and where in the conversation it is."""

import time
from collections import Counter

from cachebench.errors import CachebenchError
from cachebench.pricing.rates import Prices
from cachebench.prompts.prompt import Prompt
from cachebench.records.costs import spent_on
from cachebench.records.schema import Call, Phase
from cachebench.trial.controller import RunController
from cachebench.trial.tracker import PromptDiff, PromptTracker


class Overflow(CachebenchError):
    """The prompt did not fit. That is the strategy's result, not a failure."""


class Ledger:
    def __init__(self, trial: object, tracker: PromptTracker, prices: Prices, controller: RunController) -> None:
        self.trial = trial
        self.tracker = tracker
        self.controller = controller
        self.calls: list[Call] = []
        self.counters: Counter[str] = Counter()
        self.phase: Phase = "conversation"
        self.turn = 0
        self.skipped_seconds = 0.0
        self.last_diff = PromptDiff(Prompt((), ()), tokens=0, reusable_tokens=0)
        self._prices = prices
        self._began = time.monotonic()
        self._ending: CachebenchError | None = None

    @property
    def now(self) -> float:
        """Seconds into the trial, with the think time that a simulator lets us skip."""
        return time.monotonic() - self._began + self.skipped_seconds

    def add(self, call: Call) -> None:
        self.calls.append(call)
        if call.input is not None or call.charged_usd:
            self.controller.charge(self.trial, spent_on([call], self._prices))

    def end(self, error: CachebenchError) -> CachebenchError:
        """Remember why the trial must end: strategies swallow what their summarizer raises."""
        self._ending = self._ending or error
        return self._ending

    def check(self) -> None:
        if self._ending is not None:
            raise self._ending
