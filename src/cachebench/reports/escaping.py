"""Make outside text inert for a terminal, Markdown or a spreadsheet."""

import re

# Control characters, line separators and the marks that reorder text.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_MARKDOWN = re.compile(r"[\\`*\[\]|#~!$]|(?<![^\W_])_|_(?![^\W_])")
# After a list item, an indented block is not code but more of that item, so no paragraph may read as one.
_LIST_MARKER = re.compile(r"^( *(?:\d+(?=[.)] )|(?=[-+] )))")


def for_terminal(text: str) -> str:
    return _UNPRINTABLE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def for_markdown(text: str) -> str:
    escaped = _MARKDOWN.sub(lambda match: "\\" + match[0], for_terminal(text))
    escaped = _LIST_MARKER.sub(r"\1\\", escaped)
    return escaped.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def as_markdown_code(text: str) -> str:
    """An indented block, which nothing inside it can close."""
    return f"    {for_terminal(text)}"


def for_spreadsheet(text: str) -> str:
    text = for_terminal(text)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
