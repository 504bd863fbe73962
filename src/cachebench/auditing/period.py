"""Keep only the calls of a period."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from cachebench.errors import InputError
from cachebench.traces.model import Trace


class EmptyPeriodError(InputError):
    """The logs could be read, but have no call in the period."""


@dataclass(frozen=True)
class Period:
    """From `start` up to, but not including, `end`, in Unix seconds. `name` is how the user gave it."""

    start: float
    end: float
    name: str

    def of(self, traces: Iterable[Trace]) -> Iterator[Trace]:
        """Yield each conversation's part in the period. Its first call is still compared with the call before."""
        # Each is held until the next, so that the last can carry the count of all the calls without a time.
        held, undated = None, 0
        for trace in traces:
            dated = [(call.time, call) for call in trace.calls if call.time is not None]
            undated += len(trace.calls) - len(dated)
            if calls := [call for time, call in dated if self.start <= time < self.end]:
                if held:
                    yield held
                earlier = [call for time, call in dated if time < self.start and call.input]
                held = replace(trace, calls=calls, resumes=earlier[-1] if earlier else trace.resumes)
        if held is None:
            why = " Calls without a time are in no period." if undated else ""
            raise EmptyPeriodError(f"The logs have no call {self.name}.{why}")
        held.remarks["calls left out of the period, since they have no time"] += undated
        yield held

    def ended_in(self, traces: Iterable[Trace]) -> list[Trace]:
        """Return the whole of each conversation whose last call is in the period."""
        last_times = ((trace, [call.time for call in trace.calls if call.time is not None][-1:]) for trace in traces)
        if ended := [trace for trace, last in last_times if last and self.start <= last[0] < self.end]:
            return ended
        raise EmptyPeriodError(f"No conversation ended {self.name}. Calls without a time are in no period.")
