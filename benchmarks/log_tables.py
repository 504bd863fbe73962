"""The tables of docs/evidence/bills.md and docs/reference/audit.md, from the stored results."""

import re

from benchmarks.tables import figures_table, stored


def cache_rules() -> str:
    errors = stored("bills")["cache_rules"]
    rows = [
        [
            group,
            f"{held['sessions']} (${held['usd']:,.0f})",
            f"**{held['error_pct']:+.1f}%**",
            f"{held['median_session_error_pct']:.0f}%, {held['worst_session_error_pct']:.0f}%",
            f"{errors['fitted_on'][group]['error_pct']:+.1f}%",
            f"{held['plain_timer_error_pct']:+.1f}%",
        ]
        for group, held in errors["held_out"].items()
    ]
    headings = ["Model and cache", "Held-out sessions", "Error on their total", "One session: median, worst"]
    return figures_table([*headings, "On the fitted half", "A plain timer"], rows)


def parameters() -> str:
    rows = [
        [f"`{one['parameter']}`", one["models"], f"{one['fitted']:g}", f"{one['shipped']:g}"]
        for one in stored("bills")["cache_rules"]["parameters"]
    ]
    return figures_table(["Parameter", "Models", "Fitted", "Shipped"], rows)


def replay() -> str:
    errors = stored("bills")["replay"]
    measures = {
        "input_pct": "Input tokens of the whole conversation",
        "call_input_pct": "Input tokens of its median call",
        "input_usd_pct": "Cost of its input, with the cache",
    }
    rows = [[label, f"{errors[key]['median']:.2f}%", f"{errors[key]['worst']:.1f}%"] for key, label in measures.items()]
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
    errors = stored("bills")["cache_rules"]["held_out"].values()
    return (
        f"On {sum(one['sessions'] for one in errors)} held-out real sessions, the "
        f"predicted total was within {max(abs(one['error_pct']) for one in errors):.1f}% of the bill for GPT, Claude "
        "and Gemini alike. The form of the rules was chosen with them in view, and one session can be far off."
    )
