"""In Chromium: caps, small sums, and dates."""

from playwright.sync_api import expect


def test_a_reached_cap_is_told_and_its_incidents_are_marked(stack, model_server, page):
    stack.start({"models": model_server.models(), "budget": {"per_day_tokens": 100}})
    stack.until(stack.open(severity="critical"), lambda now: now["status"] == "completed")

    page.goto(f"{stack.url}/costs")
    for told in ("100 tokens", "even a critical one", "1 incident", "starts anew"):
        expect(page.locator("#cap-per_day_tokens")).to_contain_text(told)
    expect(page.locator("#routes")).to_contain_text("1 at a cap")
    page.goto(stack.url)
    expect(page.locator("main")).to_contain_text("spending cap reached")


def test_a_phone_shows_a_small_sum_whole_and_the_dates_agree_with_the_figures(
    stack, model_server, page
):
    stack.start({"models": model_server.models()})
    stack.settled(stack.open(severity="critical"))
    page.set_viewport_size({"width": 375, "height": 800})
    page.goto(f"{stack.url}/costs")
    cost = page.locator("#routes [data-figure=cost_usd]").last
    box = cost.bounding_box()
    assert box["x"] + box["width"] <= 375
    assert float(cost.inner_text().strip("$")) > 0
    assert cost.evaluate("cell => cell.scrollWidth <= cell.clientWidth")

    quality = page.locator("#routes [data-figure=borne_out]").last.bounding_box()
    assert quality["x"] + quality["width"] <= 375
    expect(page.locator("#stances [data-stance]")).to_have_count(1)
    assert stack.http.get("/costs?until=2020-01-31").status_code == 200

    first = page.get_by_label("First day").input_value()
    page.get_by_label("First day").fill("2020-01-31")
    page.get_by_label("Last day").fill("2020-01-01")
    page.get_by_role("button", name="Show").click()
    expect(page.get_by_label("First day")).to_have_value("2020-01-01")
    page.go_back()
    expect(page.get_by_label("First day")).to_have_value(first)
