from playwright.sync_api import expect

from tests.support.service import eventually


def test_find_a_gap_from_the_overview_and_skip_it(site, open_page):
    for version in (1, 3, 4):
        site.book("holey", version, amount=10**version)
    site.book("bystander", 2)
    site.gap_of("holey")
    site.gap_of("bystander")

    page = open_page()
    page.goto("/")
    page.get_by_role("listitem").filter(has_text="parked in ledger").get_by_role("link", name="See gaps").click()
    row = page.get_by_role("row").filter(has_text="holey")
    expect(row).to_contain_text("v2 missing")
    expect(row).to_contain_text("min left")
    row.get_by_role("checkbox").check()
    page.get_by_role("button", name="Skip ticked").click()
    expect(page.locator("main")).to_contain_text("holey")
    expect(page.locator("main")).not_to_contain_text("bystander")
    page.locator("form[action$='/start']").get_by_role("button").first.click()
    eventually(lambda: site.state("ledger", "holey"), {"balance": 11010})

    page.goto("/streams/ledger/aggregate?id=holey")
    expect(page.locator("#verdict")).to_contain_text("at v4")
    expect(page.locator("#verdict")).to_contain_text("skipped version 2")
    assert site.state("ledger", "bystander") is None


def test_one_search_explains_an_aggregates_state(site, open_page):
    for version, plan in [(7, "starter"), (6, "pro"), (7, "starter")]:
        body = {"customer": {"id": "acme/eu"}, "version": version, "data": {"plan": plan}}
        assert site.post("plans", body, {"X-Event": f"acme-{version}"}).status == 200
        eventually(lambda: site.counts("plans")["pending"], 0)

    page = open_page()
    page.goto("/")
    page.keyboard.press("/")
    page.keyboard.type("acme/eu")
    page.keyboard.press("Enter")
    expect(page.locator("#verdict")).to_contain_text("v7 won: it is the highest version")
    expect(page.locator("#verdict")).to_contain_text("v6 arrived")
    expect(page.locator("#projection")).to_contain_text('"plan": "starter"')
    expect(page.get_by_role("list", name="As they arrived").get_by_role("link")).to_have_text(
        ["acme-7", "acme-6", "acme-7"]
    )
    expect(page.locator("#versions")).to_contain_text('"pro" → "starter"')

    # Each line must join the middles of the rows that it stands for.
    page.wait_for_load_state()
    joined = page.evaluate("""() => [...document.querySelectorAll(".orders > svg path")].map((line) =>
        [[0, -5], [line.getTotalLength(), 5]].map(([along, aside]) => {
            const { x, y } = line.getPointAtLength(along).matrixTransform(line.getScreenCTM());
            const row = document.elementFromPoint(x + aside, y).closest("li"), box = row.getBoundingClientRect();
            return Math.abs(box.top + box.height / 2 - y) < 2 && row.querySelector("a").innerText;
        }))""")
    assert joined == [["acme-7", "v7"], ["acme-6", "v6"], ["acme-7", "v7"]]
