"""Read record files, naming the file and line of anything wrong."""

import json
from collections.abc import Callable, Iterator
from typing import IO, Any

from pydantic import ValidationError

from cachebench.errors import InputError
from cachebench.records.decoding import decode_for_measuring
from cachebench.records.schema import FORMAT, RECORD_TYPE, Record
from cachebench.reference.records import SCHEMAS, ImportedRecord
from cachebench.text_files import is_unicode, numbered_lines

type Warn = Callable[[str], None]
type AnyRecord = Record | ImportedRecord


def read_records(
    file: IO[bytes], name: str, warn: Warn, *, for_measuring: bool = False, has_grown: Callable[[], bool] | None = None
) -> Iterator[AnyRecord]:
    """Yield the records in `file`. A torn line, which a kill can leave, is skipped with a warning.

    A last line is not torn, but still being written, if the file `has_grown` past it.
    Reading `for_measuring` is much quicker, and gives records that cannot be edited or written out again.
    """
    for number, line in numbered_lines(file, name):
        if has_grown and not line.endswith("\n") and has_grown():
            return
        # A power cut can leave a run of NULs where a line was to be.
        if text := line.strip("\0 \t\n"):
            quick = decode_for_measuring(text) if for_measuring else None
            record = quick or _parse(text, name, f"{name}, line {number}", warn)
            if record is not None:
                yield record


def _parse(line: str, name: str, place: str, warn: Warn) -> AnyRecord | None:
    try:
        return Record.model_validate_json(line)
    except ValidationError as error:
        invalid = error
    try:
        document = json.loads(line)
    except RecursionError:
        raise InputError(f"{place}: the JSON nests far too deeply to be a record.") from None
    except ValueError as error:
        if not line.startswith("{"):
            raise InputError(f"{place}: this is not a record; each line must be one JSON object.") from None
        if isinstance(error, json.JSONDecodeError) and error.msg == "Extra data":
            warn(f"{place}: skipped, since {line[error.pos :]!r:.20} follows the record. Give each a line to itself.")
            return None
        warn(f"{place}: skipped a torn line. If it held a trial, the same command will run that one again.")
        return None
    if not is_unicode(line):
        raise InputError(f"{place}: this is not UTF-8 or UTF-16 text; save the file as UTF-8.")
    kind = document.get("record_type") if isinstance(document, dict) else None
    if isinstance(kind, str) and kind.startswith("cachebench_") and kind != RECORD_TYPE:
        warn(f"{name}: skipped records of type {kind:.40}, which are not benchmark trials.")
        return None
    if isinstance(document, dict) and kind is None and "schema" in document:
        return _imported(document, place)
    raise InputError(f"{place}: {_problem(document, invalid)}.")


def _imported(document: dict[str, Any], place: str) -> ImportedRecord:
    if document["schema"] not in SCHEMAS:
        raise InputError(
            f"{place}: maf-cachebench schema {document['schema']!r:.20} is not one of those that can be read, "
            f"{SCHEMAS[0]} to {SCHEMAS[-1]}."
        )
    try:
        return ImportedRecord.of(document)
    except ValidationError as invalid:
        raise InputError(f"{place}: {first_problem(invalid)}.") from None
    except (RecursionError, OverflowError):
        raise InputError(f"{place}: the JSON nests far too deeply, or holds too large a number.") from None


def _problem(document: Any, invalid: ValidationError) -> str:
    if not isinstance(document, dict):
        return f"expected a record, which is a JSON object, but found {json.dumps(document):.40}"
    if document.get("record_type") != RECORD_TYPE:
        return f"this is not a benchmark record (its record_type is {document.get('record_type')!r:.40})"
    version = document.get("format")
    if isinstance(version, int) and version > FORMAT:
        return f"the record is in format {version}, and this cachebench reads up to {FORMAT}; upgrade it"
    return first_problem(invalid)


def first_problem(invalid: ValidationError) -> str:
    """Describe one validation error, preferring an unknown key: it explains a missing one."""
    errors = invalid.errors(include_url=False)
    unknown = [error for error in errors if error["type"] in ("extra_forbidden", "unexpected_keyword_argument")]
    error = (unknown or errors)[0]
    where = ".".join(map(str, error["loc"]))
    if unknown:
        return f"{where} is not a key of this format"
    message = error["msg"].removeprefix("Value error, ")
    return f"{where}: {message[:1].lower()}{message[1:]}" if where else message
