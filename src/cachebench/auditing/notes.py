"""Say what an audit's figures leave out or assume."""

import shlex
from collections import Counter
from collections.abc import Iterator

from cachebench.auditing.totals import Totals
from cachebench.english import counted, dollars, listed
from cachebench.pricing.rates import FROM_FLAGS, Prices
from cachebench.settings.audit import AuditSettings

_MODELS_SHOWN = 3


def notes_on(totals: Totals, settings: AuditSettings) -> Iterator[str]:
    bill = totals.bill
    if totals.without_price:
        yield (
            f"No price is listed for {_models(totals.without_price)}. The tokens are counted, but the dollars are "
            f"unknown: give {_price_flag(totals.without_price)}, in USD per million tokens."
        )
    if totals.unpriced:
        yield f"No price is listed for {_models(totals.unpriced)}, so the model's usual prices were used."
    if totals.without_usage:
        yield f"The logs have no usage for {counted(totals.without_usage, 'call')}, whose cost is unknown."
    if totals.without_rules:
        yield f"The cache rules of {_models(totals.without_rules)} are unknown. For a prediction, give --sim-cache."
    if totals.predicted.conversations and bill is totals.recorded:
        yield (
            f"Left out, since the logs have no cache counts for them: "
            f"{counted(totals.predicted.conversations, 'conversation')}, predicted at {dollars(totals.predicted.usd)}."
        )
    if totals.assumed_lifetime and settings.sim_cache_lifetime is None:
        yield (
            f"Claude's five-minute cache is assumed for {counted(totals.assumed_lifetime, 'conversation')}, since the "
            "logs do not say. If it was the one-hour cache, add --sim-cache-lifetime 3600."
        )
    if totals.without_output:
        yield (
            f"The logs have few or no output tokens for {counted(totals.without_output, 'conversation')}, "
            "so the real output cost more."
        )
    if cuts := bill.findings.cuts_that_paid:
        yield f"Compaction ({counted(cuts, 'cut')}) saved more than its cache misses cost, so it is no finding."
    if bill.undated:
        yield f"Without times, {counted(bill.undated, 'conversation')} can show no pauses, and got today's prices."
    models = {model for conversation in totals.conversations for model in conversation.models}
    if FROM_FLAGS in totals.rates and len(models) > 1 and not settings.model_price:
        yield f"The price flags apply to all {len(models)} models in these logs. To price one, give --model-price."
    for given in settings.model_prices:
        if given.model.lower() not in map(str.lower, models):
            yield f"No call in these logs is to {given.model[:80]}, which --model-price names."
    for rates in totals.rates.values():
        yield from Prices(agent=rates).warnings()
    if remarks := [f"{remark} ({times:,})" for remark, times in (+totals.remarks).items()]:
        yield f"In reading the logs: {'; '.join(remarks)}."


def _price_flag(calls: Counter[str]) -> str:
    model = calls.most_common(1)[0][0]
    if not model:
        return "--price-input, --price-cached and --price-output"
    return f"--model-price {shlex.quote(f'{model[:80]}=INPUT,CACHED,OUTPUT')}"


def _models(calls: Counter[str]) -> str:
    named = (f"{model[:80] or 'an unnamed model'} ({counted(n, 'call')})" for model, n in calls.most_common())
    return listed(named, most=_MODELS_SHOWN)
