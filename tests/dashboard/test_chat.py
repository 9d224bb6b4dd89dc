"""The pages of a model that chats."""

import json
import re

from playwright.sync_api import expect

from tests.api.service import TOKEN
from tests.dashboard.browser import download, drop
from tests.dashboard.jobs import change
from tests.dashboard.test_samples import evaluated
from tests.dashboard.test_users_text import NASTY, SHOWN
from tests.sdk.trained import UNUSABLE, service, shared_service

__all__ = ["service", "shared_service"]


def test_the_report_marks_trained_tokens_and_samples_have_both_replies(service, page, visit):
    messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": NASTY}]
    sample = {"item": "a", "source": NASTY, "messages": messages, "targets": ["Wanted."]}
    job = evaluated(service, "chat", {}, texts=[sample | {"prediction": "New.", "untuned": "Old."}])
    example = [{"text": "<user>Hi<bot>", "is_trained": False}, {"text": NASTY, "is_trained": True}]
    change(service, job, data={"train": 8, "validation": 2, "example": example})

    visit(f"/jobs/{job}/data")

    expect(page.locator(".rendered")).to_have_text(f"<user>Hi<bot>{SHOWN}")
    expect(page.locator(".rendered mark")).to_have_text([SHOWN])

    page.get_by_role("link", name="Evaluation").click()
    expect(page.locator(".samples > li > *")).to_have_text(
        [f"asystemBe brief.user{SHOWN}", "Before tuningOld.", "After tuningNew.", "TargetWanted."]
    )
    saved = download(page, page.get_by_role("button", name="Download CSV")).read_text()
    assert saved.endswith('"Wanted.","New.","Old."\n')


def test_a_chat_follows_on_and_loses_no_message_to_an_error(
    service, page, visit, console, monkeypatch
):
    visit(f"/jobs/{service.trained('chat', [])}/use")
    draft, said = page.get_by_label("Message", exact=True), page.locator(".chat .messages p")

    def send(text):
        draft.fill(text)
        draft.press("Enter")

    send("<b>Hi</b>")
    expect(said).to_have_text(["<b>Hi</b>"] * 2)
    send(UNUSABLE)
    expect(page.get_by_role("alert")).to_contain_text("the template refuses it")
    expect(draft).to_have_value(UNUSABLE)

    page.locator("summary", has_text="Settings").click()
    page.get_by_label("System prompt").fill("Be brief.")
    page.get_by_label("Temperature").fill("-1")
    send("two lattes")
    expect(page.get_by_label("Temperature")).to_have_accessible_description(re.compile("equal to"))
    page.get_by_label("Temperature").fill("0.5")
    page.get_by_label("Max tokens").fill("1")
    page.get_by_role("button", name="Send").click()
    expect(said).to_have_text(["<b>Hi</b>", "<b>Hi</b>", "two lattes", "two"])
    expect(page.get_by_text("cut off at the limit")).to_be_visible()
    page.get_by_label("Max tokens").fill("")
    page.get_by_role("button", name="Try again").click()
    expect(said).to_have_text(["<b>Hi</b>", "<b>Hi</b>", "two lattes", "two lattes"])

    turns = [("system", "Be brief."), ("user", "<b>Hi</b>"), ("assistant", "<b>Hi</b>")]
    messages = [{"role": role, "content": text} for role, text in [*turns, ("user", "two lattes")]]
    assert service.asked[-2:] == [
        [{"messages": messages, "temperature": 0.5, "max_tokens": 1}],
        [{"messages": messages, "temperature": 0.5}],
    ]
    page.get_by_role("button", name="Start afresh").click()
    send("Tea")
    expect(said).to_have_text(["Tea", "Tea"])
    console[:] = [line for line in console if "status of 422" not in line]

    monkeypatch.setenv("HUBTUNE_TOKEN", TOKEN)
    service.asked.clear()
    for title in ("SDK", "OpenAI"):
        page.get_by_role("button", name=title).click()
        exec(page.locator(".code pre").inner_text(), names := {})
        names["client"].close()
    page.get_by_role("button", name="curl").click()
    body = json.loads(page.locator(".code pre").inner_text().split("'")[1])
    assert service.asked == [body["instances"]] * 2


def test_a_file_of_chats_gets_a_model_that_chats(page, visit, tmp_path):
    (path := tmp_path / "orders.jsonl").write_text(
        '{"messages": [{"role": "user", "content": ""}]}'
    )
    visit("/new")
    drop(page, page.locator(".drop-zone"), path)
    expect(page.get_by_label("Model", exact=True)).to_have_value(re.compile("Instruct"))
