import pytest
from playwright.sync_api import expect

from tests.support.service import eventually

CUT_OFF = """cells => cells
    .filter(cell => cell.scrollWidth > cell.clientWidth || cell.scrollHeight > cell.clientHeight + 1)
    .map(cell => cell.textContent)"""


def test_r_on_a_groups_page_previews_the_group_or_the_chosen_row(site, open_page):
    site.fail("HUF", 3)
    page = open_page()
    page.goto("/dead-letters?groups=more")
    group = page.locator("#groups li").filter(has_text="HUF").get_by_role("link").get_attribute("href")
    for keys, preview in (("r", "Redrive 3 dead letters"), ("jr", "Redrive 1 dead letter")):
        page.goto(f"/dead-letters{group}")
        for key in keys:
            page.keyboard.press(key)
        expect(page.locator("h1")).to_have_text(preview)


@pytest.mark.parametrize("width", [1280, 390])
def test_ids_of_a_usual_length_are_not_cut_off(site, open_page, width):
    id, account = f"0f8fad5b-d9cb-469f-a165-70867728{width:04}", f"sub_1MowQVLkdIwHu7ixeRlq{width:04}"
    site.send("ledger", {"id": id, "aggregate_id": account, "version": 1, "data": {"amount": 1, "currency": "ISK"}})
    eventually(lambda: site.letter_of(account))
    page = open_page(viewport={"width": width, "height": 800})
    for path in ("/events", "/events/attempts", "/dead-letters"):
        page.goto(path)
        expect(page.get_by_role("link", name=id).first).to_be_visible()
        assert page.locator("tbody .clip.mono").evaluate_all(CUT_OFF) == []
        assert page.evaluate("document.documentElement.scrollWidth") == width
