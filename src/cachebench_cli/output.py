"""Write a command's results where, and in the form that, they were asked for."""

import re
import tempfile
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from cachebench.analysis.report import Report
from cachebench.errors import InputError
from cachebench.records.reading import AnyRecord
from cachebench.records.schema import Record
from cachebench.reports.data import as_csv, as_data, as_json, render_csv, tables_as_data
from cachebench.reports.document import Block
from cachebench.reports.layout import as_text
from cachebench.reports.markdown import as_markdown
from cachebench.reports.outline import render_markdown, render_text
from cachebench.reports.table import Table
from cachebench.secrets import mask
from cachebench.settings.output import Output
from cachebench_cli.console import emit, say, warn

_CODE_HEADER = "# Written by cachebench. While this line stands, --code may write over the file."


def check_destinations(output: Output) -> None:
    """Find out before the run that its files cannot be written."""
    folders = {"--plots": output.plots, "--dump-record": output.dump_record}
    files = {"--html": output.html, "--code": output.code}
    if output.code:
        _check_module(Path(output.code))
    for flag, folder in (folders | {flag: file and str(Path(file).parent) for flag, file in files.items()}).items():
        if folder:
            with writing(flag):
                Path(folder).mkdir(parents=True, exist_ok=True)
                tempfile.TemporaryFile(dir=folder).close()
    if output.html and (Path(output.html).is_dir() or output.html.lower().endswith(".jsonl")):
        raise InputError(f"--html {output.html} is a folder or a file of records: give a name that ends in .html.")


def _check_module(path: Path) -> None:
    if path.suffix != ".py" or not path.stem.isidentifier():
        raise InputError(f"--code {path} could not be imported: give a name such as my_agent.py.")
    with writing("--code"):
        if path.exists() and not path.read_bytes().startswith(_CODE_HEADER.encode()):
            raise InputError(f"--code {path} exists, and cachebench did not write it: give another name.")


def write_code(modules: Collection[str], path: str | None) -> None:
    """Carry out --code. `modules` has the Python that ships each winner."""
    if path and len(modules) == 1:
        with writing("--code"):
            Path(path).write_text("\n\n".join([_CODE_HEADER, *modules]), encoding="utf-8")
        say(f"Wrote {path}")
    elif path:
        warn(f"{path} was not written: {'there are several winners' if modules else 'no strategy won'}.")


@contextmanager
def writing(flag: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"{error.filename} cannot be written ({error.strerror}): change {flag}.") from None


def print_report(
    report: Report, output: Output, extra: Sequence[Table] = (), code: Mapping[str, str] | None = None
) -> None:
    """`code` is the Python that ships the winner of each cell, by the cell's id."""
    match output.format:
        case "table":
            emit(render_text(report, extra, wide=output.wide, code=code, code_file=output.code))
        case "markdown":
            emit(render_markdown(report, extra, wide=output.wide, code=code))
        case "json":
            emit(as_json(as_data(report, extra, code)))
        case "csv":
            emit(render_csv(report))
    write_code((code or {}).values(), output.code)
    draw(report, output, extra, code=code)


def print_tables(
    tables: Sequence[Table],
    format: str,
    *,
    opening: Sequence[str] = (),
    closing: Sequence[str] = (),
    data: Mapping[str, Any] | None = None,
) -> None:
    """Print tables that stand alone. CSV has those of the first kind, and JSON also has `data`."""
    match format:
        case "json":
            emit(as_json({**(data or {}), **tables_as_data(tables)}))
        case "csv":
            emit(as_csv(next(iter(tables_as_data(tables).values()), [])))
        case _:
            emit((as_markdown if format == "markdown" else as_text)([*opening, *tables, *closing]))


def draw(
    report: Report,
    output: Output,
    extra: Sequence[Table] = (),
    preface: Sequence[Block] = (),
    code: Mapping[str, str] | None = None,
) -> None:
    if output.html:
        from cachebench.reports.html import render_html

        with writing("--html"):
            Path(output.html).write_text(render_html(report, extra, preface, code), encoding="utf-8")
        say(f"Wrote {output.html}")
    if output.plots:
        from cachebench.reports.charts.files import write_plots

        with writing("--plots"):
            write_plots(report, Path(output.plots))
        say(f"Wrote the charts into {output.plots}")


def show_texts(records: Iterable[AnyRecord], output: Output) -> None:
    """Carry out --show-answers and --dump-record. `records` is read only if one was given."""
    for record in records if output.show_answers or output.dump_record else ():
        if output.show_answers:
            own = (
                [(probe.question, probe.answer) for probe in record.probes]
                if isinstance(record, Record)
                else [("all", record.answer)]
            )
            for question, answer in own:
                if answer:
                    for line in (f"--- {record.strategy}, seed {record.seed}, {question}", *answer.split("\n")):
                        say(mask(line))
        if output.dump_record and isinstance(record, Record) and record.recall_record:
            name = re.sub(r"[^\w-]+", "_", record.strategy)
            with writing("--dump-record"):
                Path(output.dump_record, f"{name}-seed{record.seed}.txt").write_text(
                    mask(record.recall_record), encoding="utf-8"
                )
