"""CSV that a spreadsheet opens as text, whatever a producer wrote."""

import csv
import io
import re
from collections.abc import Iterable

# Without it, Excel reads the file in a local code page.
BOM = "\ufeff"
# A spreadsheet that splits at semicolons or tabs starts a cell after each, whatever the quotes say.
_FORMULA = re.compile(r"(^|[;\t\r\n])(?=[ \"]*[=+\-@\uff1d\uff0b\uff0d\uff20])")


def lines(rows: Iterable[Iterable[object]]) -> str:
    text = io.StringIO()
    csv.writer(text, quoting=csv.QUOTE_ALL).writerows(map(_cell, row) for row in rows)
    return text.getvalue()


def _cell(value: object) -> object:
    return _FORMULA.sub(r"\1'", value) if isinstance(value, str) else value
