import pytest
from playwright.sync_api import expect

from tests.browser.gestures import act, type_the_reason
from tests.support.service import eventually


@pytest.mark.slow
def test_500_dead_letters_of_two_causes_are_fixed(site, open_page):
    site.fail("CHF", 380)
    site.fail("XTS", 120)
    page = open_page()
    page.goto("/dead-letters")

    def group(currency):
        page.get_by_role("navigation", name="Screens").get_by_role("link", name="Dead letters").click()
        return page.locator("#groups li").filter(has_text=currency)

    expect(group("CHF")).to_contain_text("380 events")
    group("CHF").get_by_role("button", name="Redrive").click()
    expect(page.locator("#sentence")).to_have_text("380 will apply.")
    act(page, "Start")
    expect(page.locator("#sentence")).to_have_text("Stopped: 20 died again, 360 not reached.")

    (site.folder / "CHF").write_text("3")
    page.get_by_role("button", name="Cancel the rest").click()
    group("CHF").get_by_role("button", name="Redrive").click()
    page.get_by_label("Why?").fill("The rate is loaded")
    page.get_by_label("Items a second").fill("1000")
    act(page, "Start")
    expect(page.locator("#sentence")).to_have_text("Done: 380 applied.")
    page.get_by_role("link", name="380 applied").click()
    page.get_by_role("link", name="CHF-0-1").click()
    expect(page.locator("#history")).to_contain_text("The rate is loaded")
    expect(page.locator("#projection")).to_contain_text('"balance": 3')

    group("XTS").get_by_role("link").click()
    with page.expect_download() as export:
        page.get_by_role("link", name="Export as CSV").click()
    assert len(export.value.path().read_text().splitlines()) == 1 + 120
    act(page, "Discard all that match")
    expect(page.locator("#sentence")).to_have_text("120 skip a version.")
    page.get_by_label("Why?").fill("Bookings in the test currency")
    act(page, "Start")
    expect(page.locator("#sentence")).to_have_text("Done: 120 discarded.")
    eventually(lambda: site.dead_of("CHF") + site.dead_of("XTS"), 0)
    expect(group("XTS")).to_have_count(0)


def test_letters_are_found_redriven_and_discarded_by_keyboard_alone(site, open_page):
    site.fail("SEK", 3)
    (site.folder / "SEK").write_text("2")
    page = open_page()

    def press(keys, until):
        """The page's scripts must have run before the next key."""
        with page.expect_navigation():
            for key in keys.split():
                page.keyboard.press(key)
        expect(page.locator("main")).to_contain_text(until)

    page.goto("/")
    page.keyboard.press("?")
    expect(page.get_by_role("dialog", name="Keys")).to_be_visible()
    page.keyboard.press("Escape")
    press("/ S E K Enter", until="Causes with this in their error")
    press("j Enter", until="3 letters")
    press("j x j j x k r", until="2 will apply.")
    type_the_reason(page, "rates")
    press("Enter", until="Done: 2 applied.")
    assert [site.state("ledger", f"SEK-{n}") for n in range(3)] == [{"balance": 2}, None, {"balance": 2}]

    press("/ S E K - 1 - 1 Enter", until="Every try to apply this event failed")
    press("d", until="What will happen")
    type_the_reason(page, "double booked")
    press("Tab Enter", until="Discarded by ada")
    expect(page.locator("#history")).to_contain_text("double booked")


def test_ticked_rows_are_redriven_without_javascript(site, open_page):
    listed = site.fail("DKK", 2)
    (site.folder / "DKK").write_text("1")
    page = open_page(java_script_enabled=False)
    page.goto(listed)
    page.get_by_label("Tick DKK-1-1").check()
    page.get_by_role("button", name="Redrive ticked").click()
    page.get_by_role("button", name="Start").click()
    eventually(lambda: site.state("ledger", "DKK-1"), {"balance": 1})
    assert site.state("ledger", "DKK-0") is None
