"""Tell a secret that is given a name, as in `password=...`, from code that only passes one around."""

import re

ASSIGNMENT = re.compile(
    r"(?=[acpst])(?P<word>pass(?:word|wd|phrase)|(?<=_)pass|pwd|secret|token|credential"
    r"|(?:api|access|account|secret|private|signing|encryption|subscription)[_-]?key)"
    r"(?P<closed>\\?[\"'])?(?P<sign> {0,2}(?::=|=>|[:=]) {0,2}|>| )(?P<quote>\\?[\"'`])?",
    re.IGNORECASE | re.ASCII,
)
_LONGEST_NAME = 40
# A value is judged by its start, so that text full of names still takes linear time.
_JUDGED = 200
_NAME_START = re.compile(r"[\w-]*\Z", re.ASCII)
_UNQUOTED = re.compile(r"[^\s\"'`\\;<]*")
_QUOTED = {quote: re.compile(rf"(?:[^\n\\{quote}]|\\[^nr\n])*+") for quote in "\"'`"}
_QUOTED_IN_JSON = re.compile(r"[^\n\\\"]*")
_OPENS_ELEMENT = re.compile(r"(?<!\?P)<\Z")  # And not a group of a regular expression.
_LINE_END = re.compile(r" *(?:[\r\n#]|\\[nr]|\Z)")

# A place in a list of results, or a part of a tokenizer's vocabulary.
_OTHER_TOKENS = re.compile(r"(?i:page|next|continuation|cursor|pad|eos|bos|unk|mask|sep|cls)[_-]?$")
_STANDS_FOR_A_VALUE = re.compile(
    r"[\s,)\]}+=]|\[key\]|\$?\{|\$\(|\$(?:[A-Z_][A-Z\d_]*|[A-Za-z_]+)\b(?![$!@#%&*])"
    r"|%(?:s$|\(|\w+%)|<|[*x.…]+$|(?i:your[_ -])"
)
_VARIABLE_NAME = re.compile(r"[A-Z]+(?:_[A-Z\d]+)+")
_EXPRESSION = re.compile(r"[(\[{!&*@~/.-]*(?:[A-Za-z_]\w*(?:[(\[]|(?:\??\.|::|->)[A-Za-z_]+\d?\b)|$)|[(\[{|]")
_IDENTIFIER = re.compile(r"[&*!]?[A-Za-z_]+\d{0,2}[?!:]?")
_SECRET_WORD = re.compile(r"(?i)pass|pwd|secret|token|key|credential")
_KEYWORD = re.compile(
    r"(?i)string|bytes|text|none|null|true|false|undefined|unknown|boolean|number|required|optional|hidden|await"
)


def secret_after(assignment: re.Match[str]) -> range | None:
    """Return where the assigned value is, if it is a secret."""
    text, start, quote, sign = assignment.string, assignment.end(), assignment["quote"], assignment["sign"]
    before = text[max(assignment.start() - _LONGEST_NAME, 0) : assignment.start()]
    prefix = found[0] if (found := _NAME_START.search(before)) else ""
    name, ahead = prefix + assignment["word"], before.removesuffix(prefix)
    extent = _UNQUOTED if not quote else _QUOTED.get(quote, _QUOTED_IN_JSON)
    value = _value(extent, text, start, start + _JUDGED)
    is_flag, is_element = name.startswith("--"), sign == ">"
    if (
        (sign == " " and not is_flag)
        or (is_element and not _OPENS_ELEMENT.search(ahead))
        or _OTHER_TOKENS.search(prefix)
    ):
        return None
    # After a quoted name, a value without quotes is a number or a variable.
    if _STANDS_FOR_A_VALUE.match(value) or (assignment["closed"] and not quote) or (is_flag and value[:1] == "-"):
        return None

    after = start + len(value)
    # In an environment file, a connection string or a command line, a bare word is a value and not a variable.
    is_setting = sign == "=" and (name.isupper() or ahead.endswith(";") or text.startswith(";", after))
    is_literal = bool(quote) or is_flag or is_element or (is_setting and not _EXPRESSION.match(value))
    if not is_literal and _EXPRESSION.match(value):
        return None
    if assignment["word"].lower().startswith(("pass", "pwd")):
        in_yaml = sign == ": " and bool(_LINE_END.match(text, after)) and not text.startswith(",", after - 1)
        is_secret = _is_password(name, value, is_literal=is_literal, in_yaml=in_yaml)
    else:
        is_secret = _is_key(value, is_literal=is_literal, in_environment=is_setting and name.isupper())
    return range(start, start + len(_value(extent, text, start, len(text)))) if is_secret else None


def _value(extent: re.Pattern[str], text: str, start: int, stop: int) -> str:
    value = found[0] if (found := extent.match(text, start, stop)) else ""
    return value.rstrip(",)}") if extent is _UNQUOTED else value


def _is_password(name: str, value: str, *, is_literal: bool, in_yaml: bool) -> bool:
    """A password can be any text, so this rules out what else is found under that name."""
    is_folder = name.lower().endswith("pwd") and value.startswith(("/", "~"))
    if len(value) < 4 or is_folder or _KEYWORD.fullmatch(value) or value.lower() == name.lower():
        return False
    if is_literal:
        is_label = " " in value and (value[0].isupper() or bool(_SECRET_WORD.search(value)))
        return not is_label and not _VARIABLE_NAME.fullmatch(value)
    if _IDENTIFIER.fullmatch(value):
        return not _SECRET_WORD.search(value) and (in_yaml or value[-1].isdigit()) and len(value) >= 6
    return len(value) >= 6 and value.isascii()


def _is_key(value: str, *, is_literal: bool, in_environment: bool) -> bool:
    """A machine makes keys and tokens, so they are long, and have digits or letters of both cases."""
    if len(value) < 8 or " " in value or "://" in value or not value.isascii() or _VARIABLE_NAME.fullmatch(value):
        return False
    if not is_literal and _IDENTIFIER.fullmatch(value) and _SECRET_WORD.search(value):
        return False
    is_random = len(value) >= 20 and sum(map(str.isupper, value)) > len(value) / 4
    return in_environment or is_random or any(map(str.isdigit, value))
