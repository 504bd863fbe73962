"""The words and sentence forms of the filler.

No word may look like a planted value. maf-compaction takes any word of four characters or more
with a digit in it for one, so numbers stay below 1,000. Nothing here asks a question or names
either pipeline.
"""


def _words(listed: str) -> tuple[str, ...]:
    return tuple(" ".join(entry.split()) for entry in listed.split(","))


SLOTS = {
    "system": _words("""billing API, search index, audit log, job queue, edge cache, mail relay, auth proxy,
        tax engine, price feed, stock ledger, order desk, map service, file store, photo CDN, rate limiter,
        build farm, test rig, data lake, cron host, VPN hub, SSO portal, chat bot, fraud check, PDF worker,
        refund tool, help desk, DNS zone, key vault, log shipper, read replica, kiosk app, route planner,
        label printer, ERP bridge, SMS gateway, web shop, CRM sync, load balancer, backup agent, wiki"""),
    "team": _words("""ops, QA, finance, legal, support, sales, design, data, mobile, on-call, network, security,
        payroll, retail, night shift, depot, audit, tools, web, field, risk, HR, lab, release"""),
    "place": _words("""Oslo, Leeds, Porto, Lyon, Graz, Turin, Ghent, Cork, Riga, Bern, Perth, Osaka, Lima, Pune,
        Accra, Quito, Tulsa, Regina, Malmo, Brno, Split, Dakar, Hanoi, Cebu"""),
    "thing": _words("""invoices, orders, refunds, tickets, uploads, log lines, rows, alerts, jobs, tokens, parcels,
        receipts, accounts, images, emails, sessions, reports, claims, quotes, labels, backups, queries,
        forms, events, builds, keys, drafts, carts, bookings, exports"""),
    "state": _words("""stale, late, empty, failed, large, unpaid, signed, open, locked, idle, new, old, queued,
        split, merged, hidden, manual, urgent, partial, orphaned, cached, raw, flagged, expired"""),
    "metric": _words("""error rate, queue depth, disk use, CPU load, lag, hit rate, wait time, churn, heap size,
        retry count, unit cost, uptime, backlog, build time, drop rate, page weight, fan-out, I/O wait"""),
    "fault": _words("""a full disk, clock drift, a bad index, a lost lock, a slow DNS reply, an old cert, a typo in
        a flag, a memory leak, a noisy host, a cold cache, a loose cable, a double click, a stuck job, a long
        GC pause, a power dip, a wrong time zone, a short timeout, a missed patch, a burst of bots"""),
    "act": _words("""archive, retry, sort, tag, purge, merge, sign, copy, audit, split, mask, count, move, index,
        review, zip, sample, replay, route, hold, scan, rename, export, lock"""),
    "fix": _words("""add a health check, raise the limit, pin the version, roll back, add an index, swap the disk,
        cut the timeout, rotate the keys, write a runbook, add a dry run, drain the node, split the table,
        warm the cache, cap the retries, page a human, move the job, drop the flag, add a test"""),
    "moved": _words("rose, fell, grew, dipped, jumped, eased, drifted up, slid, crept up, sank"),
    "day": _words("Monday, Tuesday, Wednesday, Thursday, Friday, Saturday, Sunday"),
    "month": _words("Jan, Feb, March, April, May, June, July, Aug, Sept, Oct, Nov, Dec"),
    "span": _words("minutes, hours, days, weeks"),
    "paper": _words("""Incident review, Design note, Weekly status, Runbook, Meeting notes, Cost review, Handover,
        Risk log, Release notes, Capacity plan, Audit summary, Vendor call, Test report, Site visit"""),
}

SENTENCES = (
    "On {day}, the {metric} of the {system} {moved} by {small}% in {place}.",
    "The {team} team will {act} {state} {thing} in the {system} by {month} {small}.",
    "We traced {large} {state} {thing} to {fault} on the {system}.",
    "If the {metric} stays high for {small} {span}, {fix} and tell {team} in {place}.",
    "About {large} {thing} a day pass from the {system} to the {system}.",
    "In {place}, {team} staff still {act} {state} {thing} by hand, {small} at a time.",
    "The plan for {month} is to {fix}, then {act} the {state} {thing}.",
    "Nobody in {team} saw {fault} until the {system} had lost {large} {thing}.",
    "A trial in {place} cut the {metric} by {small}%, but {state} {thing} {moved}.",
    "Do not {act} {thing} on a {day} unless {team} and {team} both agree.",
    "The {system} keeps {state} {thing} for {small} {span} (it was {small} in {month}).",
    "To rule out {fault}, we ran {large} {thing} through the {system} twice.",
    "{team} asked us to {fix} before the {place} site opens on {month} {small}.",
    "It takes {small} {span} to {act} the {thing}, mostly due to {fault}.",
    "Since {month}, {small} of {large} {thing} from {place} came back {state}.",
    "One option is to {fix}; the other is to {act} {thing} in the {system}.",
    "The {system} and the {system} share a host, so {fault} hits both.",
    "Our goal is a {metric} {small}% below that of {month}, at least for {state} {thing}.",
    "As a stopgap, {team} chose to {fix} on the {system} each {day}.",
    "The bill for the {system} {moved} to {large} euros once {place} began to {act} {thing}.",
    "Most {state} {thing} reach the {system} on {day}, when {team} is short of staff.",
    "We saw no sign of {fault} in {place}, yet the {metric} {moved} for {small} {span}.",
    "Next step: {fix}, wait {small} {span}, and check the {metric} of the {system}.",
    "Owner: {team} ({place}), with help from {team} until {month} {small}.",
    "The old {system} could {act} {large} {thing} an hour; the new one does {large}.",
    "Users in {place} say that {state} {thing} vanish when they {act} them on a {day}.",
    "It is cheap to {fix}, but it won't help with {fault} or {state} {thing}.",
    "By {day} noon, {team} had to {act} {large} {thing} that the {system} had skipped.",
    "A note from {team} lists {small} ways in which {fault} can stall the {system}.",
    "Keep an eye on the {metric} after you {fix}, as it {moved} {small}% last {month}.",
    "Only {state} {thing} from {place} need a second look, and {team} can {act} those.",
    "The vendor blames {fault}; our logs for {month} {small} point to {fault}.",
    "We agreed to {act} {thing} first and to leave the {system} as it is for {small} {span}.",
    "When {place} went live, the {system} held {large} {state} {thing}.",
    "Risk: {fault} could leave {team} with no way to {act} {thing} for {small} {span}.",
    "Each {day}, a script is run to {act} {state} {thing} and post the {metric} to {team}.",
)
