"""Reading goes on after broken JSON, but never inside it."""

import json

import pytest

from ingest.sources import bodies as source_bodies
from ingest.sources import splitter
from ingest.sources.files import lists
from tests.files.test_reading import TEXTS, A, B, bodies

NESTED = '{"id": "nested"}'


def both_ways(text):
    pieces = bodies(text)
    assert [piece.decode() for piece in source_bodies.split(text.encode(), "application/json")] == pieces
    return pieces


@pytest.mark.parametrize("bad", ['{"id":"x","d":{"v":1}', '{"id":"x,"v":1}', '{"l":[{"a":1},{"b":2}],"d":{"v":1}'])
def test_a_one_line_array_goes_on_after_a_missing_brace_or_quote(bad, monkeypatch):
    array = f"[{','.join([A, bad, *TEXTS])}]"
    assert both_ways(array) == [A, bad, *TEXTS]
    assert bodies(f'{{"has_more": false, "data": {array}, "url": "/"}}') == [A, bad, *TEXTS]
    monkeypatch.setattr(splitter, "LOOKAHEAD", 8)
    assert list(splitter.Splitter("", array).pieces(lists)) == [A, bad, *TEXTS]


@pytest.mark.parametrize("indent", ["", " "])
@pytest.mark.parametrize("bad", ['{"id":"x","da', '{"id":"x",', "{"])
def test_lines_go_on_after_a_first_that_is_cut(bad, indent):
    assert both_ways(bad + "".join(f"\n{indent}{text}" for text in TEXTS)) == [bad, *TEXTS]


@pytest.mark.parametrize(
    "text",
    [
        f'[{{"items":[{NESTED},{NESTED},{B}]',
        f'[{{"items":["]",{NESTED},{B}]',
        f'[{{"items":{NESTED},{NESTED}]}},{B}]',
        f'[{{"id":"x",{NESTED}}},{B}]',
        f'{{"items":[\n {NESTED}\n {NESTED}\n]}}',
        f'{{"items":[\n{NESTED},\n{NESTED}',
        f'{{"data":\n {NESTED}',
        f'{{"data"\n {NESTED}\n}}',
    ],
)
def test_a_nested_object_is_no_event(text):
    assert NESTED not in list(splitter.Splitter(text).pieces(lists))
    assert NESTED.encode() not in source_bodies.split(text.encode())


def test_no_single_lost_character_makes_an_event_of_a_nested_object():
    one = json.dumps({"id": "x", "d": json.loads(NESTED), "l": [json.loads(NESTED)] * 3, "n": 1})
    for at in range(1, len(one)):
        assert NESTED.encode() not in source_bodies.split(f"[{A},{one[:at]}{one[at + 1 :]},{B}]".encode())


@pytest.mark.parametrize("count", [400, 3000])
def test_unclosed_lines_are_not_parsed_again_and_again(monkeypatch, count):
    parses, skim = [], splitter.skim
    monkeypatch.setattr(splitter, "skim", lambda text: parses.append(1) or skim(text))
    assert bodies('{"data":\n' * count) == ['{"data":'] * count
    assert len(parses) < count / 20
