"""Judge the prompt of each scripted reply: whether it served the step, showed the open plan, and misled."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache

from cachebench.scoring.actions import actions_in, texts_of
from cachebench.scoring.facts import FactReader, Held
from cachebench.scoring.index import Index
from cachebench.scoring.misleading import Misleading, MisleadingReader
from cachebench.scoring.originals import history_of
from cachebench.scoring.plans import TodoList, plans_in, shows_plan
from cachebench.scoring.steps import StepNeeds, Texts, needs_of_steps
from cachebench_agent.conversation import Message


class Script:
    """What is known of a scripted conversation before any strategy runs. All the strategies of a seed share one."""

    def __init__(self, reader: FactReader) -> None:
        self.reader = reader
        played = list(history_of(reader.workload))
        self.history = [message for message, _ in played]
        self.texts = Texts()
        actions, index = actions_in(self.history), Index("\n".join(texts_of(message)) for message in self.history)
        self.steps = needs_of_steps(played, actions, reader, self.texts, index)
        self.misleading = MisleadingReader(self.history, actions, index)
        self._plans = plans_in(self.history, actions)

    def given_before(self, position: int) -> list[Message]:
        """Return what users and tools have said, newest first. It is what the agent could ask for again."""
        return [message for message in reversed(self.history[:position]) if message.role != "assistant"]

    def open_plan(self, position: int) -> TodoList | None:
        count = bisect_left(self._plans, position, key=lambda plan: plan.since)
        return self._plans[count - 1] if count and self._plans[count - 1].is_open else None


script_of = lru_cache(maxsize=4)(Script)


@dataclass
class Count:
    """`total` calls needed something from before their live turn, which is the same for every strategy.

    For `at_risk` of them, this strategy had made a cut since the history last showed it. `lost` has what was missing,
    by the number of the call.
    """

    total: int = 0
    at_risk: int = 0
    lost: dict[int, list[str]] = field(default_factory=dict)


class PromptScorer:
    """Follows one strategy through a script. A prompt that only grows by the history's own messages is not read."""

    def __init__(self, script: Script) -> None:
        self.steps, self.edits, self.plan = Count(), Count(), Count()
        self.misleading: dict[tuple[str, int], tuple[int, Misleading]] = {}
        """Each case once, with the first call that it was shown to."""
        self._script = script
        self._calls = 0
        self._length = 0
        self._cut_before = 0
        self._changed_before = 0
        self._plan_verdict: tuple[TodoList, bool] | None = None

    def check(self, prompt: Sequence[Message], held: Held, *, was_compacted: bool) -> None:
        """Judge the prompt of the script's next reply. `held` are the facts in it."""
        needs = self._script.steps[self._calls]
        self._calls += 1
        if was_compacted:
            self._cut_before = needs.unread_from
        # A strategy may also shorten a message as it arrives, which leaves the earlier prompt as it was.
        arrived = [message[:4] for message in prompt[self._length :]]
        expected = self._script.history[max(needs.position - len(arrived), 0) : needs.position]
        if was_compacted or arrived != [message[:4] for message in expected]:
            self._changed_before, self._plan_verdict = needs.position, None
            for found in self._script.misleading.find(prompt, needs.position):
                self.misleading.setdefault((found.kind, found.action.answered_at), (self._calls, found))
        self._length = len(prompt)
        self._check_step(needs, prompt, held)
        self._check_plan(needs, prompt)

    def _check_step(self, needs: StepNeeds, prompt: Sequence[Message], held: Held) -> None:
        missing, inexact = self._script.reader.ids(needs.facts & ~held.kept), []
        if needs.oldest < self._changed_before:
            texts, newest_first = self._script.texts, prompt[::-1]
            inexact = [each.first for each in needs.replaced if texts.find_exact(each, newest_first) is None]
            missing += (each.first for each in needs.names if texts.find_exact(each, newest_first) is None)
            missing += (lines[0] for lines in needs.passages if texts.find_passage(lines, newest_first) is None)
        self._count(self.steps, needs, needs.oldest, missing + inexact)
        self._count(self.edits, needs, needs.oldest_replaced, inexact)

    def _check_plan(self, needs: StepNeeds, prompt: Sequence[Message]) -> None:
        if (plan := self._script.open_plan(needs.position)) is None:
            return
        if self._plan_verdict is None or self._plan_verdict[0] is not plan:
            self._plan_verdict = plan, plan.written_at >= self._changed_before or shows_plan(prompt, plan)
        missing = [] if self._plan_verdict[1] else [item.text for item in plan.items if not item.is_done]
        self._count(self.plan, needs, plan.written_at, missing)

    def _count(self, count: Count, needs: StepNeeds, last_shown: int, missing: list[str]) -> None:
        count.total += last_shown < needs.unread_from
        count.at_risk += last_shown < self._cut_before
        if missing:
            count.lost[self._calls] = list(dict.fromkeys(missing))
