"""What each step did, told on the terminal or in a task's log."""

from __future__ import annotations

from dataclasses import asdict
from typing import Any

from tasa.core.wording import counted, listed, span, to_the_minute
from tasa.reporting.console import line, table
from tasa.reporting.summaries import (
    SIDES,
    EmbedSummary,
    EvaluationSummary,
    ForgetSummary,
    IngestSummary,
    PredictSummary,
    TrainSummary,
    gain_of,
)

_NAMED = 10


def show(result: Any) -> None:
    """Any step's result."""
    printers = {
        IngestSummary: ingested,
        TrainSummary: trained,
        EmbedSummary: embedded,
        ForgetSummary: forgotten,
        PredictSummary: predicted,
    }
    if isinstance(result, EvaluationSummary):
        evaluated(asdict(result))
    elif type(result) in printers:
        printers[type(result)](result)  # type: ignore[operator]
    else:
        from tasa.reporting.comparison_tables import show_comparison  # slow to import

        show_comparison(result)


def ingested(summary: IngestSummary) -> None:
    line(f"Read {counted(summary.rows, 'row')} from {counted(summary.files, 'file')}:")
    counts = {"new events stored": summary.stored, "already held": summary.already_held}
    counts["corrections of an earlier row"] = summary.corrected
    counts |= {f"left out: {reason}": count for reason, count in summary.rejected.items()}
    counts["left out when their files were first read"] = summary.rejected_before
    counts["left out: an erased user's"] = summary.forgotten
    counts["left out: past the retention period"] = summary.expired
    for index, (what, count) in enumerate(counts.items()):
        if count or not index:
            line(f"{count:>12,}  {what}")
    if summary.deleted:
        line(f"Deleted {counted(summary.deleted, 'event')} that the table no longer holds.")
    if summary.taken_back:
        line(f"Took back {counted(summary.taken_back, 'event')} from the cut-off last line of an earlier copy.")
    if summary.stripped:
        line("Stripped from the text: " + ", ".join(f"{kind} ({n:,})" for kind, n in summary.stripped.items()) + ".")
    if summary.blanked:
        line("Unreadable, and left blank: " + listed([f"{name} ({n:,})" for name, n in summary.blanked.items()]) + ".")
    if summary.unused_columns:
        line(f"Columns not used: {listed(summary.unused_columns)}. To use any, name it in `attributes`.")
    if summary.absent_columns:
        line(f"Attributes that some files lack: {listed(summary.absent_columns)}.")
    for warning in summary.warnings:
        line(warning)
    if summary.empty:
        line(f"No events in {listed(summary.empty)}.")
    if summary.rejected_rows_file:
        line(f"The rows left out are listed in {summary.rejected_rows_file}")
    line(f"The store holds {counted(summary.events, 'event')} of {counted(summary.users, 'user')}.")
    if summary.stragglers:
        line(_stragglers(summary.stragglers))


def _stragglers(count: int) -> str:
    return f"{counted(count, 'event')} dated after the rest of the log will count once it gets there."


def trained(summary: TrainSummary) -> None:
    outcome = "is the champion" if summary.promoted else "was not promoted"
    line(f"Version {summary.version} ({summary.model}) {outcome}. {summary.reason}")
    if summary.new_space_gain:
        line(new_space_advice(summary.new_space_gain))
    if summary.embedding:
        embedded(summary.embedding)


def new_space_advice(gain: float) -> str:
    return f"A new space would score {gain:.3f} more in probe AUC. `tasa train --new-space` starts one."


def embedded(summary: EmbedSummary) -> None:
    line(summary.message)
    if events := summary.statistics.get("new_events"):
        line(f"{summary.statistics['unknown_rate']:.1%} of the {events:,} new events have an unknown activity.")


def forgotten(summary: ForgetSummary) -> None:
    text = f"Found and erased {summary.users:,} of {counted(summary.listed, 'listed user')}"
    text += f", with {counted(summary.events, 'event')}."
    if summary.unmatched:
        text += f" Matched nobody: {listed(summary.unmatched, 50)}."
    if summary.listed_before:
        text += f" An earlier run was given {summary.listed_before:,} of those too."
    line(text + " Rows of every listed id are turned away from now on.")


def evaluated(summary: dict[str, Any]) -> None:
    line(f"Version {summary['model_version']} ({summary['model']}), by XGBoost, with 95% intervals.\n")
    for question, answer in summary["headlines"].items():
        table(
            ["Task", "Rows", "Metric", *SIDES[question], "95% interval", "Answer"],
            (
                [task["task"], f"{task['rows']:,}", task["metric"], *_figures(gain_of(task, question))]
                for task in summary["tasks"]
            ),
            f"{answer['question']} {answer['answer']} {answer['grounds']}",
        )
    table(
        ["Task", "Labels: vectors less features"],
        (
            [task["task"], "   ".join(f"{p['labels']:,}: {p['vectors'] - p['features']:+.3f}" for p in task["curve"])]
            for task in summary["tasks"]
        ),
        "With fewer labels",
    )
    if served := summary["served"]:
        table(
            ["Version", "Task", "From", *SIDES["add"], "95% interval", "Answer"],
            ([one["model_version"], one["task"], one["cutoff"][:10], *_figures(gain_of(one, "add"))] for one in served),
            "Versions as they were served, on the window after their training",
        )
    for note in summary["notes"]:
        line(note)
    line(f"Report: {summary['report']}")


def _figures(gain: dict[str, Any]) -> list[str]:
    interval = f"{gain['low']:+.3f} to {gain['high']:+.3f}"
    return [f"{gain['before']:.4f}", f"{gain['after']:.4f}", f"{gain['gain']:+.4f}", interval, gain["answer"]]


def predicted(summary: PredictSummary) -> None:
    test = summary.back_test
    figures = {test["metric"]: test["score"], "calibration error": test.get("calibration_error")}
    figures |= {"mean absolute error": test.get("mae"), "RMSE": test.get("rmse")}
    figures |= {"mean predicted": test["mean_predicted"], "mean observed": test["mean_observed"]}
    shown = ", ".join(f"{name} {value:,.3f}" for name, value in figures.items() if value is not None)
    line(f"Back-test on {counted(test['users'], 'user')}, from {to_the_minute(test['cutoff'])}: {shown}.")
    what = "the probability of" if summary.measure == "any" else f"the expected {summary.measure} of"
    days = f"{summary.days:g} days" if summary.days != 1 else "day"
    line(
        f"Scored {counted(summary.users, 'user')}: {what} {summary.task} in the {days} "
        f"from {to_the_minute(summary.as_of)}."
    )


def needs_attention(report: dict[str, Any]) -> list[str]:
    """What an operator should see first in a status report."""
    champion, training, evaluation = report["champion"], report["training"], report["evaluation"]
    problems = [f"Not stored by the last ingest: {refusal}" for refusal in report["refused"][:_NAMED]]
    problems += [f"… and {len(report['refused']) - _NAMED:,} more."] * (len(report["refused"]) > _NAMED)
    problems += [f"The source {source['name']} is silent." for source in report["sources"] if source["silent"]]
    problems += report["warnings"] + [_stragglers(report["stragglers"])] * bool(report["stragglers"])
    if champion and not report["embeddings"]["up_to_date"]:
        problems.append("Changes are waiting for `tasa embed`.")
    if training and not training["promoted"] and training["version"] > (champion["version"] if champion else 0):
        problems.append(f"Version {training['version']} was not promoted. {training['reason']}")
    if report["new_space_gain"]:
        problems.append(new_space_advice(report["new_space_gain"]))
    if report["evaluation_failure"]:
        problems.append(f"The last evaluation failed. {report['evaluation_failure']}")
    elif evaluation:
        problems += [f"Not scored by the last evaluation: {refusal}" for refusal in evaluation["refused"]]
    return problems


def status(report: dict[str, Any]) -> None:
    line(f"Home: {report['home']}")
    if not report["sources"]:
        return line("Nothing is stored yet. Start with `tasa run FILES`.")
    table(
        ["Source", "Events", "Newest event", "Its age", "Last delivery"],
        (
            [
                source["name"],
                f"{source['events']:,}",
                source["newest_event"],
                span(source["age_hours"]),
                (span(source["hours_since_delivery"], " ago") or "never") + " (SILENT)" * source["silent"],
            ]
            for source in report["sources"]
        ),
    )
    for problem in needs_attention(report):
        line(problem)
    champion, embeddings = report["champion"], report["embeddings"]
    if champion is None:
        return line(f"There is no model yet. Run `tasa {'train' if report['events'] else 'run'}`.")
    line(
        f"Champion: version {champion['version']} ({champion['model']}), space {champion['space']}. "
        + champion["reason"]
    )
    for earlier in report["spaces"][1:]:
        line(f"Also served, until `tasa retire`: the space {earlier['space']}, by version {earlier['version']}.")
    line(f"Embeddings: {embeddings['users']:,} users, as of {embeddings['as_of']}.")
    table(
        ["As of", "Version", "Users embedded", "New events", "Unknown activities", "Vector shift"],
        (
            [
                run["as_of"],
                run["model_version"],
                f"{run['users']:,}",
                f"{run['new_events']:,}",
                f"{run['unknown_rate']:.1%}",
                None if run["shift"] is None else f"{run['shift']:.4f}",
            ]
            for run in report["drift"]
        ),
        "Drift over the last runs",
    )
    if trending := report["drift"][0]["trending"]:
        line(
            "Trending unknown activities: "
            + ", ".join(f"{row['activity']} ({row['users']:,} users)" for row in trending)
        )
