"""Word each what-if for its client, and choose the few things most worth doing."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from cachebench.auditing.bill import AuditedBill, Option
from cachebench.auditing.findings import Finding, pauses_in
from cachebench.auditing.what_ifs import REFRESH_AT, Change, ChangeKind, recent_tokens, summary_tokens
from cachebench.english import counted, dollars, share_of

_LIFETIMES = ("one_hour", "five_minutes", "keep_warm")
# A finding already gives the cost and the fix of these.
ALSO_FINDINGS = ("cache_on", "stable_prefix")

MAY_FORGET = "Compacting can make the agent forget things, so test the size with the trace command first."
# One client can gain from both lifetimes, each in the conversations that have the other now.
_LIFETIME_NOW = {"one_hour": "five-minute", "five_minutes": "one-hour"}

_DO_FIRST = 3
_WORTH_DOING = 0.005
# Where mistakes cost this share of the bill, a shorter prompt seems to save much more than it will once they are fixed.
_MANY_MISTAKES_PCT = 10


@dataclass(frozen=True)
class WhatIf:
    """A change that the user could make, and what it would save.

    `usd` is the whole bill after a change to some `conversations` of one `client`. A negative saving is a cost.

    An `optimistic` one takes it that the change does the agent no harm, which usage alone cannot show.
    `setting` is how to make the change, and None if the client has no way.
    """

    change: str
    usd: float
    saving_usd: float
    monthly_saving_usd: float | None
    optimistic: bool
    conversations: int
    assumes: str
    kind: ChangeKind
    client: str
    setting: str | None

    @property
    def effect(self) -> str:
        verb = "adds" if self.saving_usd < 0 else "may save" if self.optimistic else "saves"
        return f"{verb} {dollars(abs(self.saving_usd), self.usd + self.saving_usd)}"

    @property
    def how(self) -> str:
        return _with_scope(self.setting, self.kind, self.conversations)

    def __str__(self) -> str:
        share = share_of(abs(self.saving_usd), self.usd + self.saving_usd)
        how = f"{MAY_FORGET} {self.how}" if self.kind == "compact" else self.how
        return f"In {self.client}, {self.change} {self.effect}, {share} of the bill. {how}".strip()


def what_ifs_of(bill: AuditedBill, per_month: float | None) -> list[WhatIf]:
    return [
        WhatIf(
            change=name_of(option.change),
            usd=bill.usd - option.effect.saving_usd,
            saving_usd=option.effect.saving_usd,
            monthly_saving_usd=per_month and option.effect.saving_usd * per_month,
            optimistic=option.change.kind in ("stable_prefix", "compact", "limit_output"),
            conversations=option.effect.conversations,
            assumes=_assumption(option),
            kind=option.change.kind,
            client=option.client.name,
            setting=_setting(option),
        )
        for option in bill.options()
    ]


def with_settings(findings: Sequence[Finding], bill: AuditedBill) -> Iterator[Finding]:
    """Give each client's pauses its best setting for the cache's lifetime, if that is one which prevents them."""
    best = {
        pauses_in(option.client).where: option
        for option in reversed(bill.options())
        if option.change.kind in _LIFETIMES and option.effect.saving_usd > 0 and _setting(option)
    }
    for finding in findings:
        if (option := best.get(finding.where)) and option.change.kind != "five_minutes":
            saving = option.effect.saving_usd
            how = _with_scope(_setting(option), option.change.kind, option.effect.conversations)
            fix = f"{how} After its own cost, that saves {dollars(saving, bill.usd)}."
            yield replace(finding, fix=fix, saving_usd=saving)
        else:
            yield finding


def has_many_mistakes(findings: Sequence[Finding]) -> bool:
    return sum(one.share_pct for one in findings if one.mistake) >= _MANY_MISTAKES_PCT


def do_first(findings: Sequence[Finding], what_ifs: Sequence[WhatIf], bill_usd: float) -> list[Finding | WhatIf]:
    """Return the mistakes and the settings that save most. Of a client's settings that do one job, only the best."""
    best: dict[tuple[str, str], WhatIf] = {}
    for one in what_ifs:
        if one.setting and one.kind not in ALSO_FINDINGS and not (one.optimistic and has_many_mistakes(findings)):
            job = "lifetime" if one.kind in _LIFETIMES else "size" if one.kind == "compact" else one.change
            best.setdefault((one.client, job), one)
    savings: list[tuple[float, Finding | WhatIf]] = [(one.lost_usd, one) for one in findings if one.mistake]
    savings += [(one.saving_usd, one) for one in best.values()]
    ranked = sorted(savings, key=lambda pair: -pair[0])
    return [one for usd, one in ranked[:_DO_FIRST] if usd > _WORTH_DOING * bill_usd]


def name_of(change: Change) -> str:
    return {
        "cache_on": "turning the cache on",
        "one_hour": "a one-hour cache",
        "five_minutes": "a five-minute cache",
        "keep_warm": "keeping the cache warm",
        "stable_prefix": "a stable prefix",
        "compact": f"compacting at {change.amount:,} tokens",
        "limit_output": f"a limit on {change.limit and change.limit.results}",
    }[change.kind]


def _setting(option: Option) -> str | None:
    if option.change.limit:
        return option.change.limit.setting
    template = option.client.settings.get(option.change.kind)
    return template and template.format(amount=option.change.amount)


def _with_scope(setting: str | None, kind: ChangeKind, conversations: int) -> str:
    if setting and (now := _LIFETIME_NOW.get(kind)):
        return f"{setting} That is for the {counted(conversations, 'conversation')} now on a {now} cache."
    return setting or ""


def _assumption(option: Option) -> str:
    amount, events = option.change.amount, option.effect.events
    match option.change.kind:
        case "cache_on":
            return "Each request is marked with cache_control, and repeats the one before unless it is shorter."
        case "one_hour":
            return "Every write costs the one-hour rate, and pauses of up to an hour hit."
        case "five_minutes":
            return "Every write costs the five-minute rate, and every longer pause misses."
        case "keep_warm":
            return (
                f"An idle conversation resends its prompt at {REFRESH_AT:.0%} of the lifetime, "
                f"{'once' if amount == 1 else f'up to {amount} times in a row'}, "
                f"also after its last call: {counted(events, 'more request')}, all paid for."
            )
        case "stable_prefix":
            return (
                "Every miss after a changed or shortened prompt becomes a hit, at no cost. So does every unexplained "
                "miss, if the log hides the prefix, and the provider seldom misses or the conversation never hit."
            )
        case "compact":
            return (
                f"The agent works as well from its first prompt, a summary of {summary_tokens(amount):,} tokens "
                f"and the last {recent_tokens(amount):,}, and reads nothing again. "
                f"This pays for {counted(events, 'summary call')}, each reading the cache."
            )
        case "limit_output":
            return f"The agent does not ask again for what is cut from {counted(events, 'long result')}."
