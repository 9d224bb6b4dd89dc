"""The table and the charts of a sweep, whose metric is the better the lower it is."""

import re

import pytest
from playwright.sync_api import expect

from hubtune.store.sql.sweep_tables import Trial
from tests.dashboard.browser import sign_in
from tests.dashboard.sweeps import RATE, ended_sweep, reached
from tests.dashboard.test_users_text import NASTY, SHOWN

MODELS = ["hf://one/base", "hf://other/base", "hf://a/" + "long_" * 30]
SEARCH = {RATE: {"min": 1e-5, "max": 1e-3, "log": True}, "model": MODELS}
RESULTS = [
    ({RATE: 1e-4, "model": MODELS[1]}, [5, 4, 3]),
    ({RATE: 1e-5, "model": MODELS[0]}, [9]),
    ({RATE: 1e-3, "model": MODELS[2]}, []),
    ({RATE: 2e-4, "model": MODELS[0]}, [1, 6, 7]),
    ({RATE: 3e-5, "model": MODELS[2]}, [6, 6.5]),
]


@pytest.fixture
def sweep(service, visit):
    sweep_id = ended_sweep(service, SEARCH, RESULTS, name=NASTY)
    visit(f"/sweeps/{sweep_id}")
    return sweep_id


def column(page, number):
    return page.locator(f".trials tbody td:nth-child({number})")


def expect_order(page, *numbers):
    expect(column(page, 2)).to_have_text([f"Trial {number}" for number in numbers])


def test_trials_are_ranked_by_how_far_they_got_and_sort_within_a_rung(page, sweep):
    expect_order(page, 0, 3, 4, 1, 2)
    expect(column(page, 3)).to_have_text(["Winner", "Finalist", "Pruned", "Pruned", "Failed"])
    expect(page.locator("#trial-4 td")).to_contain_text(["\u2013", "6.5", "6", "3e-5", "50 of 100"])
    expect(page.locator("#trial-0")).to_contain_text("hf://other/base")
    expect(page.get_by_text("Trial 2 failed: It diverged.")).to_be_visible()
    expect(page.locator(".stat", has_text="Steps")).to_have_text(
        "Steps27568.8% of training 5 in full"
    )

    for order in ([3, 0, 4, 1, 2], [1, 4, 0, 3, 2], [0, 3, 4, 1, 2]):
        page.locator("th").get_by_role("button", name="At 25%").press("Enter")
        expect_order(page, *order)
    page.get_by_role("button", name="Learning rate").click()
    expect_order(page, 1, 4, 0, 3, 2)
    expect(page.locator("[aria-sort=ascending]")).to_have_text("Learning rate")


def test_the_charts_show_curves_and_one_rung_on_a_log_axis(page, sweep):
    curves = page.get_by_role("group", name="Error by step")
    expect(curves).to_have_accessible_name(re.compile("9 points; Trial 0 ends at 3, Trial 3"))
    page.get_by_label("Compare Trial 4").check()
    expect(curves).to_have_accessible_name("Error by step: 9 points; Trial 4 ends at 6.5")

    rates = page.get_by_role("group", name="against Learning rate")
    expect(rates).to_have_accessible_name(re.compile("at 25% .* 4 trials; the best has 2e-4"))
    rates.scroll_into_view_if_needed()
    box = rates.locator(".u-over").bounding_box()
    # Only on a log axis is 1e-4 in the middle, as 5 is among the scores.
    page.mouse.move(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
    expect(rates.get_by_role("status")).to_have_text("Trial 0 · winnerLearning rate1e-4Error5")

    page.get_by_role("button", name="At the end (2)").click()
    models = page.get_by_role("group", name="at the end against Model, on an axis of choices")
    models.press("Home")
    expect(models.get_by_role("status")).to_have_text("Trial 3 · finalistModelhf://one/baseError7")


@pytest.mark.parametrize("count", [50, pytest.param(200, marks=pytest.mark.full)])
def test_a_refresh_keeps_the_readers_place_and_reads_only_new_curves(service, page, visit, count):
    results = [({RATE: (n + 1) / 1e6}, [n + 1]) for n in range(count)]
    sweep = ended_sweep(service, {RATE: {"min": 1e-6, "max": 1e-3, "log": True}}, results)
    visit(f"/sweeps/{sweep}")
    expect(page.get_by_role("group", name=f"Error by step: {count} points")).to_be_visible()
    page.locator("th").get_by_role("button", name="At 25%").click()
    box = page.get_by_label("Compare Trial 40", exact=True)
    box.press("Space")
    where = "[scrollY, document.querySelector('.trials').scrollTop]"
    before, curves_read = page.evaluate(where), []
    page.on("request", lambda request: "/metrics" in request.url and curves_read.append(request))

    job = service.http.get(f"/sweeps/{sweep}").json()["trials"][40]["job_id"]
    service.measure(job, "validation", "error", {50: 0.4})
    with service.database.write() as session:
        session.get_one(Trial, job).reached = reached(0.5, 0.4)
    page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")

    expect(column(page, 2).first).to_have_text("Trial 40")
    expect(box).to_be_focused()
    expect(box).to_be_checked()
    assert page.evaluate(where) == before
    assert before[1] > 0
    expect(page.get_by_role("group", name="Trial 40 ends at 0.4")).to_be_visible()
    assert len(curves_read) == 1


def test_its_pages_fit_a_phone_and_keep_a_name_as_text(page, visit, sweep):
    page.set_viewport_size({"width": 360, "height": 700})
    drawn_by = {"/sweeps": "a.name", f"/sweeps/{sweep}": "canvas", f"/new?sweep={sweep}": ".ends"}
    for path, selector in drawn_by.items():
        visit(path)
        page.locator(f"{selector}:visible").first.wait_for()
        expect(page.get_by_text(SHOWN, exact=True)).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth") == 360, path


def test_a_viewer_is_offered_no_change(service, page):
    sweep = ended_sweep(service, SEARCH, RESULTS)
    sign_in(page, service.url, service.client.keys.create("ana", role="viewer").secret)
    page.goto(f"{service.url}/#/sweeps/{sweep}")
    expect(page.get_by_role("link", name="Use the model")).to_be_visible()
    expect(page.get_by_text(re.compile("^(Delete|Train again|Search again)"))).to_have_count(0)
    page.close()
