"""The conversations of the strategies benchmark: their kinds, their two halves, and their bills."""

import hashlib
import json
import pickle
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import cachebench
from benchmarks import chats
from cachebench.pricing.rates import Rates
from cachebench.prompts.prompt import Prompt
from cachebench.prompts.tokens import Tokenizer, get_tokenizer
from cachebench.settings.experiment import Experiment
from cachebench.settings.traces import TraceSettings
from cachebench.simulator.engine import CompletionRequest, Simulator
from cachebench.simulator.model import Reply
from cachebench.simulator.profile import Profile
from cachebench.workloads.model import Step, Workload
from cachebench_agent.conversation import Message, Usage

CACHE = Path(".cache/bench-strategies")
HALVES = ("choose", "report")
# Shorter sessions need no compaction, and one far longer would outweigh all the others.
CALLS = {"coding": range(20, 200), "support": range(10, 200), "research": range(10, 200)}
KINDS = (*CALLS, "generated support", "generated research")
_SEEDS = range(4)
_RESEARCH_TOOL = re.compile(r"web|browser|task", re.IGNORECASE)
# A session is mined again whenever one of these has changed.
_MINING_CODE = (
    "scoring/mining.py",
    "scoring/values.py",
    "workloads/model.py",
    "traces/replay.py",
    "simulator/profile.py",
)


@dataclass(frozen=True)
class Session:
    """`prefix_tokens` are the instructions and tool schemas, and `peak_tokens` the largest prompt, as billed."""

    name: str
    kind: str
    workload: Workload
    profile: Profile
    rates: Rates
    one_hour_cache: bool
    prefix_tokens: int
    peak_tokens: int

    @property
    def tokenizer(self) -> Tokenizer:
        return get_tokenizer(self.profile.tokenizer, self.profile.token_scale or 1.0)

    def budget(self, room: float) -> int:
        """Return the largest prompt allowed, if messages get `room` times what they take at their peak."""
        return self.prefix_tokens + round(room * (self.peak_tokens - self.prefix_tokens))

    def size(self, message: Message) -> int:
        return self.tokenizer.count_tokens(message.rendered())


class Bill:
    """Sends one conversation's prompts to its simulated provider, at their recorded times."""

    def __init__(self, session: Session) -> None:
        self.usd = 0.0
        self.inputs: list[int] = []
        self._session = session
        self._simulator = Simulator(session.profile)
        self._previous = Prompt((), ())

    def send(self, messages: Sequence[Message], step: Step, now: float) -> Usage:
        self._previous = prompt = Prompt(self._session.workload.tools, tuple(messages)).after(self._previous)
        reply, one_hour = Reply(step.reply.text, step.reply.calls), self._session.one_hour_cache
        billed = self._simulator.complete(
            CompletionRequest(
                prompt, clock=now, one_hour_cache=one_hour, scripted_reply=reply, output_tokens=step.output_tokens
            )
        )
        counts = billed.input_tokens, billed.cached_tokens, billed.written_tokens, billed.written_1h_tokens
        tier = self._session.rates.tier(billed.input_tokens)
        self.usd += tier.input_usd(*counts) + tier.output_usd(billed.output_tokens)
        self.inputs.append(billed.input_tokens)
        return Usage(*counts, billed.output_tokens)


def sessions_in(folders: Sequence[Path], half: str) -> list[Session]:
    """Within each kind, and in order of name, sessions go in turn to `choose` and to `report`."""
    library = Path(cachebench.__file__).parent
    sources = [*(library / name for name in _MINING_CODE), Path(__file__), Path(chats.__file__)]
    key = hashlib.sha256(repr([*folders, *(path.read_bytes() for path in sources)]).encode()).hexdigest()[:16]
    if not (stored := CACHE / f"{half}-{key}.pickle").exists():
        by_kind = defaultdict(list)
        for session in sorted(read([*folders, _generated()]), key=lambda session: session.name):
            by_kind[session.kind].append(session)
        for turn, name in enumerate(HALVES):
            chosen = [session for kind in KINDS for session in by_kind[kind][turn::2]]
            (CACHE / f"{name}-{key}.pickle").write_bytes(pickle.dumps(chosen))
    return pickle.loads(stored.read_bytes())


def _generated() -> Path:
    (folder := CACHE / "generated").mkdir(parents=True, exist_ok=True)
    for write in (chats.support, chats.research):
        for language in chats.LANGUAGES:
            for seed in _SEEDS:
                (folder / f"{write.__name__}-{language}-{seed}.json").write_text(json.dumps(write(language, seed)))
    return folder


def read(folders: Sequence[Path]) -> Iterator[Session]:
    from cachebench.run.tracing import Traces

    for folder in folders:
        experiment = Experiment.parse({"strategies": "none"})
        traces = Traces.read([str(folder)], experiment, TraceSettings(), given=(), warn=lambda _: None)
        setup = traces.plan(traces.experiment, "strategies", offline=True).setup
        for seed, conversation in enumerate(traces.source.conversations, 1):
            replay, model = conversation.replay, setup.seed_models[seed]
            name = replay.name.removeprefix(f"{folder.parent}/")
            kind = _kind(name, replay.workload)
            if len(replay.calls) in CALLS[kind.removeprefix("generated ")]:
                billing = model.target.simulator, model.prices.agent, conversation.one_hour_cache
                yield Session(name, kind, replay.workload, *billing, replay.prefix_tokens, replay.peak_tokens)


def _kind(name: str, workload: Workload) -> str:
    if generated := re.match(r"generated/(\w+)-", name):
        return f"generated {generated[1]}"
    if "/tau" in name:
        return "support"
    tools = [call.name for turn in workload.turns for step in turn.script for call in step.reply.calls]
    return "research" if 5 * sum(bool(_RESEARCH_TOOL.search(tool)) for tool in tools) > len(tools) else "coding"
