from decimal import Decimal

import pytest

from ingest.streams.expressions import Expression
from ingest.values.errors import Invalid

LOW, HIGH = Decimal("0.10000000000000000001"), Decimal("0.10000000000000000002")
BODY = {
    "debt": Decimal("-1.5"),
    "numbers": [HIGH, 1, LOW],
    "items": [{"id": "a", "at": HIGH}, {"id": "b", "at": LOW}, {"id": "c", "at": HIGH}],
    "none": [],
    "mixed": ["a", 1],
    "flags": [True, False],
}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("[abs(debt), ceil(debt), floor(debt)]", [Decimal("1.5"), -1, -2]),
        ("[sum(numbers), avg(numbers)]", [Decimal("1.20000000000000000003"), Decimal("0.40000000000000000001")]),
        ("[min(numbers), max(numbers), sort(numbers)]", [LOW, 1, [LOW, HIGH, 1]]),
        ("[min_by(items, &at).id, max_by(items, &at).id, sort_by(items, &at)[].id]", ["b", "a", ["b", "a", "c"]]),
        ("[max(items[].id), max_by(items, &id).id]", ["c", "c"]),
        ("[sum(none), avg(none), max(none), min_by(none, &at), sort_by(none, &at)]", [0, None, None, None, []]),
    ],
)
def test_functions_keep_every_digit(text, expected):
    assert Expression(f"body | {text}").find({"body": BODY}) == expected


@pytest.mark.parametrize(
    "text", ["abs(flags[0])", "sum(flags)", "max(mixed)", "sort(items)", "max(debt)", "min_by(items, &missing)"]
)
def test_function_refuses_a_value_of_another_type(text):
    with pytest.raises(Invalid):
        Expression(f"body | {text}").find({"body": BODY})
