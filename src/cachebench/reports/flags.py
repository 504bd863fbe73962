"""The flags of a row, and what each means."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from cachebench.analysis.diagnostics import Diagnostic
from cachebench.analysis.ranking import Ranking
from cachebench.analysis.reasons import Why
from cachebench.analysis.row import SEEDS_DISAGREE, Row

_UNDERCOUNT = 1.1


class Flag(NamedTuple):
    """`source` is the counter or diagnostic that raises it. A `detail` is shown only in the wide table.

    So is a flag that only repeats the reason which the table gives in words.
    """

    meaning: str
    source: str | Diagnostic | None = None
    detail: bool = False


def _detail(source: str | Diagnostic, meaning: str) -> Flag:
    return Flag(meaning, source, detail=True)


FLAGS = {
    "DQ": Flag("a prompt was over the window, so the row cannot win"),
    "OVERFLOW": Flag("the provider or the strategy refused a prompt as too long; those seeds have no figures"),
    "EXCL": Flag("the row did not run as a real agent could, so it cannot win", detail=True),
    "CRASH": Flag("the strategy raised an error, so the row cannot win"),
    "ERR": Flag("a seed failed and is left out of the means; unless it crashed, the same command runs it again"),
    "PARTIAL": Flag("some seeds have not been run"),
    "S": Flag("summaries that failed or were unusable, so the strategy did not run as designed"),
    "LOSTINSTR": _detail("instructions_lost", "prompts that lacked or garbled the agent's instructions"),
    "LOSTREQUEST": _detail("request_lost", "prompts that lacked or garbled the user's current request"),
    "LOSTRESULT": _detail("unread_result_lost", "tool results removed or garbled before the model had read them"),
    "SHORTENED": Flag("oversized tool results visibly cut before they were read, which is allowed", "results_clipped"),
    "FETCH": Flag("the model ran other lookups than it did in the control"),
    "ORPHAN": Flag("prompts that parted a tool call from its result, which providers refuse", "unpaired_tool_calls"),
    "CLIPPED": Flag("the server cut prompts short without saying so", Diagnostic.PROMPTS_CLIPPED),
    "IDLE": Flag("the strategy never changed a prompt, so the row measures the control"),
    "SPLIT": Flag("seeds disagree on acc1 by more than 20 points"),
    "CUT": Flag("answers hit the cap, which looks like forgetting: raise --answer-max-tokens", Diagnostic.ANSWERS_CUT),
    "UNFINISHED": Flag(
        "answers were filtered, refused or ended early, which is not forgetting", Diagnostic.ANSWERS_UNFINISHED
    ),
    "SUMMARYCUT": Flag(
        "summaries hit their cap, and lost what came after: raise --summary-max-tokens", Diagnostic.SUMMARIES_CUT
    ),
    "REPLYCUT": Flag("the agent's replies hit their cap: raise --max-output-tokens", Diagnostic.REPLIES_CUT),
    "ESTIMATED": Flag("calls came back without usage, and are priced on our own count", Diagnostic.USAGE_ESTIMATED),
    "SCALE": Flag("the provider counts more tokens than the strategy did, so it compacts late: set --token-scale"),
    "NOCACHE": Flag(
        "cache reads were not reported, so seed$ runs from our prefix estimate to all fresh",
        Diagnostic.CACHE_UNREPORTED,
    ),
    "CACHEMISS": Flag("the provider served clearly less from cache than the kept prefix allows", Diagnostic.CACHE_LOST),
    "EXPIRED": Flag("the cache expired between calls", Diagnostic.CACHE_EXPIRED),
    "NOSPLIT": Flag("the records do not split the conversation's cost from the probes'", Diagnostic.COST_NOT_SPLIT),
    "CEILING": Flag("it reads the workload's labels, as no real strategy can, so it is never recommended"),
    "REROUTED": Flag("the gateway switched upstream, which loses the cache", Diagnostic.REROUTED),
    "WRITTEN": Flag("facts rest on summaries or records that the simulator wrote; a real model may differ"),
    "UNRECOGNISED": Flag(
        "the simulator did not take these calls as requests for a summary, so it wrote none", "summary_unrecognised"
    ),
    "NO": Flag("the model rejects this option, so it was dropped or turned off"),
    "THROTTLED": Flag("requests were throttled and resent"),
    "RECONNECTED": Flag("requests failed and were resent"),
    "RECALLMODE": Flag("why the recall tool was no longer pinned"),
    "FALLBACK": Flag("passes that gave up on a record and ran `anchored` instead", "fallbacks_used"),
    "TRUNCATED": Flag("records cut at --record-max-tokens", "records_truncated"),
    "RECALLIGNORED": Flag("requests for a record that the model ignored", "ignored_forced_calls"),
    "RECALLFAILED": Flag("requests for a record that failed", "failed_forced_calls"),
    "DRIFT": _detail(
        Diagnostic.PROBES_DRIFTED, "the strategy compacted again for a probe; facts are scored on what it sent"
    ),
    "ONARRIVAL": _detail("changed_on_arrival", "messages changed before they were first sent"),
    "REC": _detail("records_found", "a record was written"),
    "RECORDS": _detail("records_in_conversation", "most records held at once"),
    "FORCED": _detail("forced_calls", "requests for a record"),
    "REFORCED": _detail("reforced_calls", "repeated requests, for results that a record missed"),
    "RECFORCED": _detail("records_forced", "records written on request"),
    "RECVOLUNTEERED": _detail("records_volunteered", "records written unasked"),
    "UNCOVERED": _detail("groups_kept_uncovered", "tool results that a record missed"),
    "PRESERVED": _detail("groups_preserved_uncovered", "missed results that are kept for good"),
    "RECFALLBACK": _detail("fallbacks_after_record", "fallbacks after a record"),
    "RECHELD": _detail("fallbacks_held_after_record", "fallbacks with unrecorded results held back"),
    "NOGAIN": _detail("declined_collapses", "edits declined as too small to pay"),
    "USERCOMPACT": _detail("user_compactions", "user-turn summaries made"),
    "USERREPLACED": _detail("user_messages_replaced", "turns in the latest summary"),
    "USERREPLAY": _detail("user_summaries_replayed", "summaries reused without a call"),
    "USERUNDER": _detail("user_passes_below_trigger", "passes below the user trigger"),
    "USERHELD": _detail("user_passes_declined", "passes with nothing worth summarising"),
    "USERWAIT": _detail("user_passes_waited", "passes that waited for a record"),
    "USERFOLD": _detail("user_folds", "folds of standing summaries"),
    "USERSUMMARIES": _detail("user_summaries_in_conversation", "standing summaries"),
    "USERSUMMTOKENS": _detail("user_summary_tokens", "tokens in the standing summaries"),
    "USERSUMMFAIL": _detail("user_summary_failures", "user-turn summaries that failed"),
    "USERSUMMSKIP": _detail("user_summary_skips", "summaries skipped during a pause"),
    "RECMERGE": _detail("records_merged", "merges of records"),
    "RECMERGEREJ": _detail("record_merges_rejected", "merges of records that came back no smaller"),
    "RECMERGESKIP": _detail("record_merges_skipped", "merges of records not tried again"),
    "USERMERGE": _detail("user_summaries_merged", "merges of user-turn summaries"),
    "USERMERGEREJ": _detail("user_merges_rejected", "merges of summaries that came back no smaller"),
    "RECHARDER": _detail("record_rewrites", "rewrites to shorten a record"),
    "RECHARDERREJ": _detail("record_rewrites_rejected", "rewrites that came back no smaller"),
    "RECHARDERSKIP": _detail("record_rewrites_skipped", "rewrites not tried again"),
    "RECSUMMFAIL": _detail("record_summary_failures", "merges or rewrites that got no answer"),
    "LASTFALLBACK": _detail("last_resort_fallbacks", "passes that reached the last resort"),
    "CHAINTARGET": _detail("chain_targets_reached", "overflows brought down to their target"),
    "CHAINSHORT": _detail("chain_targets_missed", "overflows left above their target"),
    "CHAINKEPT": _detail("chain_decisions_kept", "earlier overflow decisions applied again"),
}
_ORDER = {name: position for position, name in enumerate(FLAGS)}
_FLAG_OF = {flag.source: name for name, flag in FLAGS.items() if flag.source}
_PIN_DISABLED = "pin_disabled:"
# Diagnostics has already turned these into S.
_ALREADY_SHOWN = {"summaries_refused"}
_OWN_COUNTER = Flag("a count kept by the strategy itself", detail=True)


def flags_of(ranking: Ranking, row: Row) -> list[str]:
    """Return the row's flags as they are shown, such as `DQ`, `FORCED:2` or `S3`, the gravest first."""
    flags = {*_conditions(ranking, row), *_counts(ranking, row), *(f"NO:{name}" for name in row.dropped_options)}
    return sorted(flags, key=lambda shown: (_ORDER.get(flag_name(shown), len(_ORDER)), shown))


def flag_name(shown: str) -> str:
    """Return a flag without its count or argument."""
    return re.sub(r"(:.*|(?<=^S)\d+)$", "", shown, flags=re.DOTALL)


def flag_for(shown: str) -> Flag:
    return FLAGS.get(flag_name(shown), _OWN_COUNTER)


def _conditions(ranking: Ranking, row: Row) -> Iterator[str]:
    raised = {
        "DQ": row.disqualified,
        "OVERFLOW": len(row.by_seed) < len(row.results),
        "EXCL": not row.disqualified and any(Why.OVER_WINDOW < why < Why.CRASHED for why in row.whys),
        "CRASH": row.crashes,
        "ERR": row.failures,
        "PARTIAL": ranking.missing_seeds(row),
        "FETCH": ranking.eligibility.lookups_skipped(row),
        "IDLE": row.idle,
        "CEILING": Why.READS_LABELS in row.whys,
        "SPLIT": (row.acc1_spread or 0) > SEEDS_DISAGREE,
        "SCALE": row.disqualified and not row.is_control and (row.mean.billed_over_counted or 0) > _UNDERCOUNT,
        "WRITTEN": ranking.rests_on_simulated_summaries(row),
        "THROTTLED": row.throttled,
        "RECONNECTED": row.reconnected,
    }
    return (name for name, condition in raised.items() if condition)


def _counts(ranking: Ranking, row: Row) -> Iterator[str]:
    if failures := row.diagnostics[Diagnostic.SUMMARY_FAILURES]:
        yield f"S{failures}"
    yield from (_FLAG_OF[diagnostic] for diagnostic in row.diagnostics if diagnostic in _FLAG_OF)
    for counter, count in row.counters.items():
        if counter.startswith(_PIN_DISABLED):
            yield f"RECALLMODE:{counter.removeprefix(_PIN_DISABLED)}"
        elif not ranking.paired:
            # Imported records name their counters by flag.
            if flag_name(counter) in FLAGS:
                yield (
                    f"{counter}:{count}" if isinstance(flag_for(counter).source, str) and counter != "REC" else counter
                )
        elif counter not in _ALREADY_SHOWN:
            name = _FLAG_OF.get(counter, counter.lower())
            yield name if name == "REC" else f"{name}:{count}"
