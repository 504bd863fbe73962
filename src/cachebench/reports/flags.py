"""The flags of a row, and what each means. People see them with --wide; caveats.py words those that matter."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from cachebench.analysis.diagnostics import Diagnostic
from cachebench.analysis.ranking import Ranking
from cachebench.analysis.reasons import Why
from cachebench.analysis.row import SEEDS_DISAGREE, Row

_UNDERCOUNT = 1.1


class Flag(NamedTuple):
    """`source` is the counter or diagnostic that raises the flag. Any other is raised by `_conditions`."""

    meaning: str
    source: str | Diagnostic | None = None


FLAGS = {
    "DQ": Flag("a prompt was over the window, so the row cannot win"),
    "OVERFLOW": Flag("the provider or the strategy refused a prompt as too long; those seeds have no figures"),
    "EXCL": Flag("the row did not run as a real agent could, so it cannot win"),
    "CRASH": Flag("the strategy raised an error, so the row cannot win"),
    "ERR": Flag("a seed failed and is left out of the means; unless it crashed, the same command runs it again"),
    "PARTIAL": Flag("some conversations have not been run"),
    "S": Flag("summaries that failed or were unusable, so the strategy did not run as designed"),
    "LOSTINSTR": Flag("prompts that lacked or garbled the agent's instructions", "instructions_lost"),
    "LOSTREQUEST": Flag("prompts that lacked or garbled the user's current request", "request_lost"),
    "LOSTRESULT": Flag("tool results removed or garbled before the model had read them", "unread_result_lost"),
    "MISLEADS": Flag("a prompt hid an action's failure or a failure's later pass, or showed replaced text as current"),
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
        "the simulator did not recognise a request for a summary, so it wrote none", "summary_unrecognised"
    ),
    "NO": Flag("the model rejects this option, so it was dropped or turned off"),
    "THROTTLED": Flag("requests were throttled and resent"),
    "RECONNECTED": Flag("requests failed and were resent"),
    "RECALLMODE": Flag("why the recall tool was no longer pinned"),
    "FALLBACK": Flag("passes that gave up on a record and ran `anchored` instead", "fallbacks_used"),
    "TRUNCATED": Flag("records cut at --record-max-tokens", "records_truncated"),
    "RECALLIGNORED": Flag("requests for a record that the model ignored", "ignored_forced_calls"),
    "RECALLFAILED": Flag("requests for a record that failed", "failed_forced_calls"),
    "DRIFT": Flag(
        "the strategy compacted again for a probe; facts are scored on what it sent", Diagnostic.PROBES_DRIFTED
    ),
    "ONARRIVAL": Flag("messages changed before they were first sent", "changed_on_arrival"),
    "REC": Flag("a record was written", "records_found"),
    "RECORDS": Flag("most records held at once", "records_in_conversation"),
    "FORCED": Flag("requests for a record", "forced_calls"),
    "REFORCED": Flag("repeated requests, for results that a record missed", "reforced_calls"),
    "RECFORCED": Flag("records written on request", "records_forced"),
    "RECVOLUNTEERED": Flag("records written unasked", "records_volunteered"),
    "UNCOVERED": Flag("tool results that a record missed", "groups_kept_uncovered"),
    "PRESERVED": Flag("missed results that are kept for good", "groups_preserved_uncovered"),
    "RECFALLBACK": Flag("fallbacks after a record", "fallbacks_after_record"),
    "RECHELD": Flag("fallbacks with unrecorded results held back", "fallbacks_held_after_record"),
    "NOGAIN": Flag("edits declined as too small to pay", "declined_collapses"),
    "USERCOMPACT": Flag("user-turn summaries made", "user_compactions"),
    "USERREPLACED": Flag("turns in the latest summary", "user_messages_replaced"),
    "USERREPLAY": Flag("summaries reused without a call", "user_summaries_replayed"),
    "USERUNDER": Flag("passes below the user trigger", "user_passes_below_trigger"),
    "USERHELD": Flag("passes with nothing worth summarising", "user_passes_declined"),
    "USERWAIT": Flag("passes that waited for a record", "user_passes_waited"),
    "USERFOLD": Flag("folds of standing summaries", "user_folds"),
    "USERSUMMARIES": Flag("standing summaries", "user_summaries_in_conversation"),
    "USERSUMMTOKENS": Flag("tokens in the standing summaries", "user_summary_tokens"),
    "USERSUMMFAIL": Flag("user-turn summaries that failed", "user_summary_failures"),
    "USERSUMMSKIP": Flag("summaries skipped during a pause", "user_summary_skips"),
    "RECMERGE": Flag("merges of records", "records_merged"),
    "RECMERGEREJ": Flag("merges of records that came back no smaller", "record_merges_rejected"),
    "RECMERGESKIP": Flag("merges of records not tried again", "record_merges_skipped"),
    "USERMERGE": Flag("merges of user-turn summaries", "user_summaries_merged"),
    "USERMERGEREJ": Flag("merges of summaries that came back no smaller", "user_merges_rejected"),
    "RECHARDER": Flag("rewrites to shorten a record", "record_rewrites"),
    "RECHARDERREJ": Flag("rewrites that came back no smaller", "record_rewrites_rejected"),
    "RECHARDERSKIP": Flag("rewrites not tried again", "record_rewrites_skipped"),
    "RECSUMMFAIL": Flag("merges or rewrites that got no answer", "record_summary_failures"),
    "LASTFALLBACK": Flag("passes that reached the last resort", "last_resort_fallbacks"),
    "CHAINTARGET": Flag("overflows brought down to their target", "chain_targets_reached"),
    "CHAINSHORT": Flag("overflows left above their target", "chain_targets_missed"),
    "CHAINKEPT": Flag("earlier overflow decisions applied again", "chain_decisions_kept"),
}
_ORDER = {name: position for position, name in enumerate(FLAGS)}
_FLAG_OF = {flag.source: name for name, flag in FLAGS.items() if flag.source}
_PIN_DISABLED = "pin_disabled:"
# The flag S already shows this count.
_ALREADY_SHOWN = {"summaries_refused"}
_OWN_COUNTER = Flag("a count kept by the strategy itself")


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
        "MISLEADS": ranking.eligibility.misleads(row),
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
                is_count = isinstance(flag_for(counter).source, str) and counter != "REC"
                yield f"{counter}:{count}" if is_count else counter
        elif counter not in _ALREADY_SHOWN:
            name = _FLAG_OF.get(counter, counter.lower())
            yield name if name == "REC" else f"{name}:{count}"
