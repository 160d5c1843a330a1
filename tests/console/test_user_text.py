import csv
import io
import json
from urllib.parse import quote

import pytest

from consoleapp.ui.payloads import SHOWN_BYTES
from ingest.operations import runner
from ingest.store import causes
from tests.console.pages import read, submit
from tests.support.engine import LATEST, event

HOSTILE = """"'></textarea><blink onclick=x><script>{{ 7|add:7 }}{% now 'Y' %}"""
FORMULAS = ["=1+1", "+1+1", "-1+1", "@SUM(A1)", "\t=1+1", "\r=1+1", " =1+1", "x;=1+1", "\uff1d1+1"]


def assert_is_text(page):
    assert HOSTILE in page.text
    assert not [link for link in page.links() if link.startswith("javascript")]
    for tag, attributes in page.elements:
        assert tag != "blink" and not {"onclick", "style"} & set(attributes)
        assert tag != "script" or "src" in attributes


def test_hostile_text_stays_text_on_every_screen(client, operator, inbox, ledger, books, receiver):
    texts = inbox(
        LATEST, 'version_type = "text"', f"why = '''{HOSTILE} [x](javascript:x)'''", f"owner = '''{HOSTILE}'''"
    )
    texts.store(event(HOSTILE, HOSTILE, type=HOSTILE, data={HOSTILE: HOSTILE}), headers={HOSTILE: HOSTILE})
    texts.send(HOSTILE.encode())
    ledger.send(event(HOSTILE, 1, data={"needs": HOSTILE}))
    letter = f"/dead-letters/{ledger.letter().pk}"
    pages = [read(operator, path) for path in ["/dead-letters", letter, f"{letter}/confirm-discard"]]
    pages.append(submit(operator, f"{letter}/discard", note=HOSTILE))
    ledger.send(event(HOSTILE, 3))
    client.post(f"/in/{HOSTILE}")
    gap = f"/parked/{ledger.gap(HOSTILE).gap.pk}"
    paths = ["/events", "/events/attempts", "/events/refused", "/parked", f"{gap}/confirm-skip"]
    paths += [f"/streams/{texts.name}", *(f"/events/{one.pk}" for one in texts.events)]
    pages += [*(read(operator, path) for path in paths), submit(operator, f"{gap}/skip", note=HOSTILE)]
    receiver.answer = lambda message: (422, {}, HOSTILE.encode())
    ledger.work()
    ledger.deliver()
    delivery = f"/dead-letters/{ledger.deliveries.get().pk}"
    paths = [delivery, f"{delivery}/confirm-discard", "/destinations/books/attempts"]
    pages += [*(read(operator, path) for path in paths), submit(operator, "/destinations/books/pause", note=HOSTILE)]

    for page in pages:
        assert_is_text(page)


def test_hostile_text_stays_text_in_groups_search_edits_and_operations(admin, ledger):
    ledger.send(
        event(HOSTILE, 1, HOSTILE, data={"needs": HOSTILE}), event(f"{HOSTILE}!", 2), event("a", 1, f"{HOSTILE}?")
    )
    causes.file()
    letter, text = ledger.letter(), quote(HOSTILE)
    pages = [submit(admin, f"/dead-letters/causes/{letter.cause_id}/note", note=HOSTILE)]
    paths = [f"/dead-letters?text={text}&aggregate_id={text}", f"/dead-letters/{letter.pk}/editor"]
    paths += [f"/search?q={text}", f"/search?q={text}+is+missing", f"/search?q=data.needs%3D{text}"]
    paths += [f"/events/{ledger.events.last().pk}/confirm-discard"]
    pages += [read(admin, path) for path in paths]
    pages.append(submit(admin, f"/dead-letters/{letter.pk}/edit", body=HOSTILE, note=HOSTILE))
    for form in [{"action": "skip"}, {"action": "discard", "text": HOSTILE}]:
        operation = admin.post("/operations/new", form).url
        pages += [read(admin, operation), submit(admin, f"{operation}/start", note=HOSTILE)]
        runner.step()
    paths = ["/operations", "/dead-letters?state=discarded", f"/events/{letter.pk}", "/audit"]
    for page in [*pages, *(read(admin, path) for path in paths)]:
        assert_is_text(page)


def test_formulas_stay_text_in_exports(operator, ledger):
    texts = [*FORMULAS, HOSTILE]
    ledger.send(*(event(text, 1, text, data={"needs": text}) for text in texts))
    lines = operator.get("/dead-letters/export?format=jsonl").getvalue().splitlines()
    assert [json.loads(line)["payload"]["data"]["needs"] for line in reversed(lines)] == texts

    exported = operator.get("/dead-letters/export").getvalue().decode("utf-8-sig")
    rows = list(csv.DictReader(io.StringIO(exported, newline="")))[::-1]
    assert [row["event_id"].replace("'", "") for row in rows[:-1]] == FORMULAS and rows[-1]["event_id"] == HOSTILE
    # Spreadsheets split at commas or, in much of Europe, at semicolons.
    for delimiter in ",;":
        cells = [cell for row in csv.reader(io.StringIO(exported, newline=""), delimiter=delimiter) for cell in row]
        assert not [cell for cell in cells if cell.strip().startswith(tuple("=+-@\uff1d"))]


@pytest.mark.parametrize(
    "body",
    [
        b"\xff\0\xfe",
        b"[" * 100_000 + b"]" * 100_000,
        b"[" * 10_000 + b"]" * 10_000,
        b"<" * 2_000_000,
        rb'{"a":"\ud800"}',
    ],
    ids=["binary", "very deep", "deep", "huge", "surrogate"],
)
def test_any_payload_gives_a_small_page_and_downloads_whole(operator, plans, body):
    plans.send(body)
    path = f"/events/{plans.letter().pk}"
    page = operator.get(path)
    assert page.status_code == 200 and len(page.content) < 6 * SHOWN_BYTES
    assert ("only the start is shown" in page.text) == (len(body) > SHOWN_BYTES)
    download = operator.get(f"{path}/payload")
    assert download.content == body
    assert download.headers["Content-Disposition"].startswith("attachment")


def test_numbers_are_exact_in_payload_state_and_version(operator, plans):
    plans.send(b'{"id": "e", "aggregate_id": "a", "version": %d, "data": {"n": 0.10000000000000000001}}' % (10**37 + 1))
    text = read(operator, f"/events/{plans.event('e').pk}").text
    assert text.count('"n": 0.10000000000000000001') == 2
    assert f"Version{10**37 + 1}" in text


def test_a_huge_state_and_a_flood_of_duplicates_leave_the_page_small(operator, plans):
    plans.send(event("a", 1), event("a", 2, data={"text": "x" * 1_000_000}))
    plans.store(*[event("a", 1)] * 200)
    text = read(operator, f"/events/{plans.event('a-1').pk}").text
    assert len(text) < 2 * SHOWN_BYTES
    assert "201 attempts, of which 195 older ones are not shown" in text and "Applied on arrival" in text
