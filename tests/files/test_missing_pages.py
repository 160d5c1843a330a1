"""A file that holds only some pages of a sender's list."""

import json

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.core.management import CommandError, call_command

from ingest.models import AuditEntry
from ingest.sources import encoding
from ingest.sources.files import reader
from tests.support.engine import LATEST, event
from tests.support.people import bearer, person, signed_in


def stripe(number, more):
    return {"object": "list", "data": [{"id": f"evt_{number}", "created": 100 - number}], "has_more": more, "url": "/"}


def stripe_with_paging_first(number, more):
    return {"has_more": more} | stripe(number, more)


def stripe_v2(number, more):
    data = [{"id": f"evt_{number}", "created": f"2026-01-{20 - number}T00:00:00Z"}]
    return {"data": data, "next_page_url": "/v2/core/events?page=x" if more else None, "previous_page_url": None}


def paddle(number, more):
    pagination = {"per_page": 1, "next": "https://example.com/events?after=x", "has_more": more}
    return {"data": [{"event_id": f"evt_0{number}"}], "meta": {"request_id": "r", "pagination": pagination}}


def lacks_pages(text):
    messages = reader.messages(encoding.in_memory(text.encode()))
    assert list(messages)
    return messages.pages.are_missing


@pytest.mark.parametrize("page", [stripe, stripe_with_paging_first, stripe_v2, paddle])
@pytest.mark.parametrize(
    ("pages", "missing"),
    [
        ([(1, True)], True),
        ([(1, True), (2, True)], True),
        ([(1, False)], False),
        ([(1, True), (2, True), (3, False)], False),
        pytest.param([(3, False), (2, True), (1, True)], False, id="joined backwards"),
        pytest.param([(1, True), (2, False), (3, True)], True, id="a whole list, and a part of the next"),
    ],
)
def test_pages_are_missing_unless_the_file_holds_the_end_of_the_list(page, pages, missing):
    documents = [page(*one) for one in pages]
    assert lacks_pages("\n".join(map(json.dumps, documents))) == missing
    assert lacks_pages(json.dumps(documents, indent=2)) == missing


def test_a_list_inside_an_event_is_no_page():
    assert not lacks_pages(json.dumps(event("a", 1, data={"lines": stripe(1, True)})))


@pytest.mark.parametrize("more", [True, False])
def test_the_command_the_api_and_the_upload_say_so_and_store_the_page(inbox, tmp_path, more):
    stream = inbox(LATEST)
    raw = json.dumps({"object": "list", "data": [event("a", 1)], "has_more": more}).encode()
    (path := tmp_path / "page.json").write_bytes(raw)
    for options in (["--dry-run"], []):
        try:
            status = call_command("import", stream.name, str(path), *options) or 0
        except CommandError as error:
            status = error.returncode
        assert status == (4 if more else 0)
    assert stream.events.count() == 1
    assert ("pages missing" in AuditEntry.objects.get(action="import").detail) == more
    answer = bearer("operator").post(f"/api/streams/{stream.name}/imports", raw, "application/octet-stream").json()
    assert (bool(answer["missing_pages"]), answer["stopped"]) == (more, None)
    upload = {"file": SimpleUploadedFile("page.json", raw)}
    page = signed_in(person("olga", "operator")).post(f"/streams/{stream.name}/import", upload)
    assert ("Pages are missing" in page.text) == more
