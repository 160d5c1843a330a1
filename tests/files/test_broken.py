"""In JSON Lines each line stands alone. Anywhere else, what follows a break is one letter."""

import gzip
import json
import tracemalloc

import pytest

from ingest.sources import bodies as source_bodies
from ingest.sources import encoding, splitter
from ingest.sources.files import lists, reader
from tests.files.test_reading import EVENTS, A, B, bodies, pretty, read

NESTED = '{"id": "nested"}'


def both_ways(text):
    pieces = bodies(text)
    assert [piece.decode() for piece in source_bodies.split(text.encode(), "application/json")] == pieces
    return pieces


BAD = ['{"id":"x","d":{"v":1}', '{"id":"x,"v":1}', '{"id":"x",', '{"l":[', "{", "{}}", '{"a":1},"b":2}', "not json"]


@pytest.mark.parametrize("bad", [*BAD, '{"data":', '"text"', "7"])
def test_each_line_stands_alone(bad):
    for lines in ([bad, A, B], [A, bad, B], [A, B, bad], [A, bad, bad, B]):
        assert both_ways("\n".join(lines)) == lines
    assert [message.line for message in read(f"{A}\n\n{bad}\n{B}")] == [1, 3, 4]


@pytest.mark.parametrize("bad", BAD)
@pytest.mark.parametrize("gap", [",", ",\n", ",\n  "])
def test_in_an_array_what_follows_a_break_is_one_letter(bad, gap):
    rest = f"{gap.join([bad, B, B])}]"
    first, *others = splitter.Splitter(f"[{A}{gap}{rest}").pieces()
    assert (first.text, [(one.text, bool(one.problem)) for one in others]) == (A, [(rest, True)])


def test_the_letter_says_where_the_json_broke():
    first, letter = read(pretty(EVENTS[0]) + '\n{\n  "a": 1,\n  "b": oops\n}\n' + pretty(EVENTS[1]))
    start = first.body.count(b"\n") + 2
    assert (letter.line, f"breaks at line {start + 2} " in letter.problem) == (start, True)
    assert letter.body.decode().endswith(pretty(EVENTS[1]))


def test_a_page_that_is_broken_on_its_own_line_spoils_no_other():
    page = '{"has_more": false, "data": [%s]}'
    assert bodies("\n".join([page % f"{A}, {{oops}}", page % B])) == [A, "{oops}]}", B]


@pytest.mark.parametrize("remark", ["// exported", "Fetching page 1", "[INFO] Exporting\n"])
def test_a_remark_before_the_events_spoils_none(remark):
    assert bodies(f"{remark}\n{A}\n{B}") == [remark.strip(), A, B]
    if remark[0] != "[":
        assert list(map(json.loads, bodies(f"{remark}\n{pretty(EVENTS)}")[1:])) == EVENTS


def test_sound_values_that_are_no_objects_are_no_break():
    assert both_ways(f' [{A}, 7, null, "a,]", {B}]') == [A, "7", "null", '"a,]"', B]


def test_a_request_that_is_not_json_is_one_letter():
    assert source_bodies.split(b"<a>\n<b/>\n</a>") == [b"<a>\n<b/>\n</a>"]


@pytest.mark.parametrize("gap", [",", ",\n"])
def test_a_break_with_too_much_after_it_stops_the_file_in_flat_memory(monkeypatch, gap):
    monkeypatch.setattr(splitter, "MAX_BYTES", 2 << 20)
    one = json.dumps({"padding": "x" * 10_000})
    messages = reader.messages(
        encoding.in_memory(gzip.compress(f"[{gap.join([A, '{oops}', *[one] * 4000])}]".encode()))
    )
    tracemalloc.start()
    try:
        assert next(messages).body == A.encode()
        with pytest.raises(reader.Unreadable, match=f"breaks at line {gap.count(chr(10)) + 1} .* over 2 MiB follow"):
            next(messages)
        assert tracemalloc.get_traced_memory()[1] < 15e6
    finally:
        tracemalloc.stop()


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
        f'{{"items":[\n{NESTED}\n{NESTED}\n]}}',
        f'{A}\n{{\n"items": [\n{NESTED}\n]\n',
        f'{{"data"\n {NESTED}\n}}',
    ],
)
def test_a_nested_object_is_no_event(text):
    assert NESTED not in [piece.text for piece in splitter.Splitter(text).pieces(lists)]
    assert NESTED.encode() not in source_bodies.split(text.encode())


def test_no_single_lost_character_makes_an_event_of_a_nested_object():
    one = json.dumps({"id": "x", "d": json.loads(NESTED), "l": [json.loads(NESTED)] * 3, "n": 1})
    for at in range(1, len(one)):
        assert NESTED.encode() not in source_bodies.split(f"[{A},{one[:at]}{one[at + 1 :]},{B}]".encode())


@pytest.mark.parametrize("count", [400, 3000])
def test_unclosed_lines_are_not_parsed_again_and_again(monkeypatch, count):
    parses, skim = [], splitter.skim
    monkeypatch.setattr(splitter, "skim", lambda text: parses.append(len(text)) or skim(text))
    text = '{"data":\n' * count
    assert bodies(text) == ['{"data":'] * count
    assert sum(parses) < 100 * len(text)
