"""The flags, and what each means."""

import re
from typing import NamedTuple


class Flag(NamedTuple):
    """A `detail` is shown only in the wide table. `counter` names the library's figure behind it."""

    meaning: str
    counter: str = ""
    detail: bool = False


def _detail(counter: str, meaning: str) -> Flag:
    return Flag(meaning, counter, detail=True)


FLAGS = {
    "DQ": Flag("a prompt was over the window, so the row cannot win"),
    "OVERFLOW": Flag("the provider or the strategy refused a prompt as too long; those seeds have no figures"),
    "EXCL": Flag("the row cannot win, for the reason that its other flags give"),
    "ERR": Flag("a seed failed and is left out of the means; the same command runs it again"),
    "PARTIAL": Flag("some seeds have not been run"),
    "S": Flag("summaries that failed or were unusable, so the strategy did not run as designed"),
    "FETCH": Flag("the model ran other lookups than it did in the control"),
    "ORPHAN": Flag("prompts that parted a tool call from its result, which providers refuse", "unpaired_tool_calls"),
    "CLIPPED": Flag("the server cut prompts short without saying so"),
    "IDLE": Flag("the strategy never changed a prompt, so the row measures the control"),
    "SPLIT": Flag("seeds disagree on acc1 by more than 20 points"),
    "CUT": Flag("answers hit the cap, which looks like forgetting: raise --answer-max-tokens"),
    "NOCACHE": Flag("cache reads were not reported, so seed$ runs from our prefix estimate to all fresh"),
    "CACHEMISS": Flag("the provider served clearly less from cache than the kept prefix allows"),
    "EXPIRED": Flag("the cache expired between calls"),
    "NOSPLIT": Flag("the records do not split the conversation's cost from the probes'"),
    "CEILING": Flag("it reads the workload's labels, as no real strategy can, so it is never recommended"),
    "REROUTED": Flag("the gateway switched upstream, which loses the cache"),
    "WRITTEN": Flag("facts rest on summaries or records that the simulator wrote; a real model may differ"),
    "NO": Flag("the model rejected this option, and it was dropped"),
    "THROTTLED": Flag("requests were throttled and resent"),
    "RECONNECTED": Flag("requests failed and were resent"),
    "RECALLMODE": Flag("why the recall tool was no longer pinned"),
    "FALLBACK": Flag("passes that gave up on a record and ran `anchored` instead", "fallbacks_used"),
    "TRUNCATED": Flag("records cut at --record-max-tokens", "records_truncated"),
    "RECALLIGNORED": Flag("requests for a record that the model ignored", "ignored_forced_calls"),
    "RECALLFAILED": Flag("requests for a record that failed", "failed_forced_calls"),
    "DRIFT": _detail("", "the strategy compacted again for a probe; facts are scored on what it sent"),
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
COUNTER_FLAGS = {flag.counter: name for name, flag in FLAGS.items() if flag.counter}


def flag_name(shown: str) -> str:
    """Return the key in FLAGS of a flag as shown, such as `FORCED:2` or `S3`."""
    return re.sub(r"(:.*|\d+)$", "", shown, flags=re.DOTALL)
