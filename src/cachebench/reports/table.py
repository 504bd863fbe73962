"""The one table model, which every format lays out in its own way."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

UNKNOWN = "-"


@dataclass(frozen=True)
class Table:
    """A table for programs and for people.

    JSON lists `rows` under `key`. People see `shown` instead if it is given, and no table if it is empty.
    `patterns` maps a column to the format of its figures. `captions` gives each row's status: a terminal
    prints it once above the rows that share it, and the other formats give it a column.
    """

    key: str
    title: str
    rows: Sequence[Mapping[str, Any]]
    patterns: Mapping[str, str] = field(default_factory=dict)
    shown: Sequence[Mapping[str, Any]] | None = None
    captions: Sequence[str] = ()

    @property
    def headings(self) -> list[str]:
        names = self.visible[0] if self.visible else ()
        return [name.replace("_pct", "%").replace("_usd", "$").replace("_", " ") for name in names]

    @property
    def cells(self) -> list[list[str]]:
        return [[self._text(name, value) for name, value in row.items()] for row in self.visible]

    @property
    def sections(self) -> list[tuple[str, list[list[str]]]]:
        sections: list[tuple[str, list[list[str]]]] = []
        for caption, cells in zip(self.captions or [""] * len(self.visible), self.cells, strict=True):
            if not sections or sections[-1][0] != caption:
                sections.append((caption, []))
            sections[-1][1].append(cells)
        return sections

    @property
    def with_status_column(self) -> "Table":
        if not self.captions:
            return self
        rows = [{**row, "status": caption} for row, caption in zip(self.visible, self.captions, strict=True)]
        return replace(self, shown=rows, captions=())

    @property
    def word_columns(self) -> list[int]:
        """The columns that are aligned left: the first, and those that hold words rather than figures."""
        columns = enumerate(zip(*(row.values() for row in self.visible), strict=True))
        return [index for index, values in columns if index == 0 or any(map(_is_words, values))]

    @property
    def ends_in_words(self) -> bool:
        return len(self.headings) - 1 in self.word_columns[1:]

    @property
    def visible(self) -> Sequence[Mapping[str, Any]]:
        return self.rows if self.shown is None else self.shown

    def _text(self, name: str, value: Any) -> str:
        if value is None or isinstance(value, str):
            return UNKNOWN if value is None else value
        if isinstance(value, bool):
            return "yes" if value else "no"
        usual = ".4f" if name.endswith("usd") else ",d" if isinstance(value, int) else ",.1f"
        return format(value, self.patterns.get(name, usual))


def _is_words(value: Any) -> bool:
    return isinstance(value, str) and (not value or bool(value.strip("0123456789.,%$+-<= ")))
