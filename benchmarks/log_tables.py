"""The tables of docs/evidence/bills.md and docs/reference/audit.md, from the stored results."""

import re

from benchmarks.tables import figures_table, stored


def cache_rules() -> str:
    errors = stored("bills")["cache_rules"]
    rows = [
        [
            group,
            f"{later['sessions']} (${later['usd']:,.0f})",
            f"**{later['error_pct']:+.1f}%**",
            f"{later['plain_timer_error_pct']:+.1f}%",
            f"{later['median_session_error_pct']:.0f}%, {later['worst_session_error_pct']:.0f}%",
            "{error_pct:+.1f}%, {plain_timer_error_pct:+.1f}%".format(**errors["first_month"][group]),
        ]
        for group, later in errors["later_months"].items()
    ]
    headings = ["Model and cache", "Later sessions", "Error on their total", "A plain timer"]
    return figures_table([*headings, "One session: median, worst", "First month: ours, the timer"], rows)


def replay() -> str:
    errors = stored("bills")["replay"]
    measures = {"usd_pct": "Cost of the conversation", "call_input_pct": "Input tokens of its median call"}
    rows = [[label, f"{errors[key]['median']:.1f}%", f"{errors[key]['worst']:.1f}%"] for key, label in measures.items()]
    return figures_table([f"Error, over {errors['count']} conversations", "Median", "Worst"], rows)


def audit_speed() -> str:
    speed = stored("audit-speed")
    peer = re.split("[@=]", speed["peer"])[0]

    def used(run: dict) -> str:
        return f"{run['seconds']:.2f} s ({run['cpu_seconds']:.2f} s of CPU), {run['megabytes']:.0f} MB"

    rows = [
        [
            f"{size['megabytes']} MB in {size['files']} files",
            used(size["cachebench"]),
            used(size[peer]),
            f"{size['cachebench']['seconds'] / size[peer]['seconds']:.2f}",
        ]
        for size in speed["sizes"]
    ]
    rows += [
        [f"{one['spans']:,} spans {'with' if one['prompts'] else 'without'} prompts", used(one["cachebench"]), "", ""]
        for one in speed.get("telemetry", ())
    ]
    headings = ["Logs", "`cachebench audit`", f"`{speed['peer']}`", "Time, ours to theirs"]
    return f"{figures_table(headings, rows)}\n\nTime and the largest process's peak memory, on {speed['machine']}."


def headline() -> str:
    bills = stored("bills")
    replay, later = bills["replay"], bills["cache_rules"]["later_months"].values()
    return (
        f"On {replay['count']} real conversations, a replay without compaction is within "
        f"{replay['usd_pct']['worst']:.1f}% of the bill, because it repeats the recorded misses. Without cache counts, "
        f"the predicted total of {sum(one['sessions'] for one in later)} later sessions was within "
        f"{max(abs(one['error_pct']) for one in later):.1f}% for each provider, and one session can be far off."
    )
