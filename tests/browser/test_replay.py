from playwright.sync_api import expect

from tests.browser.gestures import act
from tests.support.service import eventually


def test_replay_read_the_diff_and_promote(site, open_page):
    (rate := site.folder / "PLN").write_text("10")
    site.book("gdansk", 1, amount=7, currency="PLN")
    eventually(lambda: site.state("ledger", "gdansk"), {"balance": 70})
    rate.write_text("1")

    page = open_page()
    page.goto("/")
    page.get_by_role("link", name="Replays").click()
    page.get_by_role("link", name="New replay").click()
    page.get_by_label("Name", exact=True).fill("right-rate")
    act(page, "Start the replay")
    expect(page.locator("#status")).to_have_text("Differs")
    expect(page.locator("#rows").get_by_role("listitem").filter(has_text="gdansk")).to_contain_text("balance 70 → 7")
    assert site.state("ledger", "gdansk") == {"balance": 70}

    page.get_by_role("link", name="Promote").click()
    expect(page.locator("main")).to_contain_text("1 row will change")
    page.get_by_label("Why?").fill("The rate was ten times too high.")
    act(page, "Promote")
    expect(page.locator("#status")).to_have_text("Promoted")
    assert site.state("ledger", "gdansk") == {"balance": 7}
