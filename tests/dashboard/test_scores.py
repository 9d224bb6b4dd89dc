"""Intervals, precision against coverage, and the labels to check."""

from playwright.sync_api import expect

from tests.dashboard.jobs import change, finished_job


def confidence(right):
    coverage = [
        {"threshold": 0.9, "answered": 0.82, "right": right},
        {"threshold": 0.99, "answered": 0, "right": None},
    ]
    return {"calibration_error": 0.012, "coverage": coverage}


def test_a_classifier_says_how_far_to_trust_it(service, page, visit):
    result = {
        "metrics": {"accuracy": 0.875},
        "test_metrics": {"accuracy": 0.85},
        "intervals": {"accuracy": [0.8, 0.92]},
        "test_intervals": {"accuracy": [0.75, 0.9]},
        "confidence": confidence(1),
        "test_confidence": confidence(0.99),
        "suspect_labels": 60,
        "best_step": 2,
    }
    change(service, job := finished_job(service), result=result)
    page.set_viewport_size({"width": 360, "height": 700})
    visit(f"/jobs/{job}")
    expect(page.locator(".stat").first).to_contain_text(
        "validation (95% interval 80% to 92%); test 85% (95% interval 75% to 90%)"
    )

    page.get_by_role("link", name="Evaluation").click()
    sure = page.locator(".card", has_text="only when it is sure")
    expect(sure).to_contain_text("On the test data. The top score is on average 1.2 points")
    expect(sure.locator("tbody tr")).to_have_text(["0.9 or more82%99%", "0.99 or more0%\u2013"])
    doubted = page.locator(".card", has_text="Labels to check")
    expect(doubted).to_contain_text("60 labels look wrong")
    expect(doubted.locator("li")).to_have_text(
        ["DoubtedSuggested tulips 75%Labelled rosest.csv line 2"]
    )
    assert doubted.get_by_role("link").get_attribute("href").endswith("/suspect_labels.csv")
    assert page.evaluate("document.documentElement.scrollWidth") == 360
