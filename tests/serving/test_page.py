"""The page, in a real browser."""

import os
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.serving.servers import Server

KEY = "sesame"
MARKUP = '<img src=x onerror="document.title=1"><b>%s</b> &amp;'
ARABIC = "Linux نظام تشغيل حر."
# Without these, Chromium tries to reach its makers' servers.
QUIET = "quic background-networking component-update sync gpu"

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if chromium is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not on the PATH.")
    with sync_playwright() as playwright:
        flags = ["--no-first-run", *(f"--disable-{name}" for name in QUIET.split())]
        yield playwright.chromium.launch(executable_path=chromium, args=flags)


@pytest.fixture(scope="module")
def arabic(relabelled, tmp_path_factory):
    """A server with a key, for English and Arabic both ways. Its memory supplies real Arabic."""
    memory = tmp_path_factory.mktemp("memory") / "memory.tsv"
    memory.write_text(f"en\tar\nLinux is free.\t{ARABIC}\nMarkup\t{MARKUP}\n")
    models = relabelled("en", "ar"), relabelled("ar", "en")
    with Server(*models, "--memory", memory, key=KEY) as running:
        yield running


@pytest.fixture
def visit(browser):
    """Opens a server's page, and checks afterwards that it neither failed nor reached elsewhere."""
    visits = []

    def open_page(server, **device):
        page, problems, urls = browser.new_page(**device), [], []
        page.on("pageerror", problems.append)
        page.on("console", lambda line: "Security Policy" in line.text and problems.append(line))
        page.on("request", lambda request: urls.append(request.url.removeprefix("blob:")))
        visits.append((server, page, problems, urls))
        page.goto(server.url)
        expect(page.locator("#target")).not_to_have_value("")
        return page

    yield open_page
    for server, page, problems, urls in visits:
        page.close()
        assert not problems
        assert all(url.startswith(server.url) for url in urls)


def drop(page, name, text):
    transfer = page.evaluate_handle(
        """([name, text]) => {
            const transfer = new DataTransfer();
            transfer.items.add(new File([text], name));
            return transfer;
        }""",
        [name, text],
    )
    page.dispatch_event("h1", "drop", {"dataTransfer": transfer})


def test_the_keyboard_alone_translates_text_and_a_file(visit, server, translator, sources):
    page = visit(server, permissions=["clipboard-read"])
    first, second = translator.translate(sources[:2])
    page.keyboard.type(sources[0])
    expect(page.get_by_label("Translation", exact=True)).to_have_text(first)

    for key in ["Tab", "Tab", "Tab", "Enter"]:  # Past Translate and the target, to Copy.
        page.keyboard.press(key)
    assert page.evaluate("navigator.clipboard.readText()") == first

    with page.expect_file_chooser() as chooser:
        page.keyboard.press("Tab")
        page.keyboard.press("Space")
    with page.expect_download() as download:
        file = {"name": "a.html", "mimeType": "text/html", "buffer": f"<p>{sources[1]}".encode()}
        chooser.value.set_files(file)
    assert download.value.suggested_filename == "a.html"
    assert Path(download.value.path()).read_text() == f"<p>{second}"


def test_a_key_is_asked_for_and_right_to_left_text_fits_a_phone(visit, arabic):
    page = visit(arabic, viewport={"width": 320, "height": 640}, is_mobile=True, has_touch=True)
    text, translation = page.get_by_label("Text to translate"), page.locator("output")
    text.fill("Linux is free.")
    expect(page.locator("#text-error")).to_contain_text("Enter the API key")
    page.get_by_label("API key").fill("wrong")
    text.press("Control+Enter")
    expect(page.locator("#text-error")).to_have_text("Invalid API key")
    page.get_by_label("API key").fill(KEY)
    page.get_by_role("button", name="Translate").tap()
    expect(translation).to_have_text(ARABIC)
    expect(translation).to_have_css("direction", "rtl")
    expect(text).to_have_css("direction", "ltr")

    page.get_by_role("button", name="Swap languages").tap()
    expect(text).to_have_value(ARABIC)
    expect(text).to_have_css("direction", "rtl")
    url = "https://example.org/" + "x" * 200
    text.fill(url)
    expect(translation).to_have_text(url)
    assert page.evaluate("document.documentElement.scrollWidth") == 320


def test_flags_and_errors_are_shown_and_all_text_stays_text(visit, arabic):
    page = visit(arabic)
    page.get_by_label("API key").fill(KEY)
    page.get_by_label("Text to translate").fill("Markup")
    expect(page.locator("output")).to_have_text(MARKUP)
    expect(page.locator("#text-flags li")).to_contain_text("memory")

    with page.expect_download() as download:
        drop(page, "<img src=x>.txt", "Linux is free.\nMarkup\n")
    assert Path(download.value.path()).read_text() == f"{ARABIC}\n{MARKUP}\n"
    expect(page.get_by_role("link")).to_have_text("Download <img src=x>.txt")
    expect(page.locator("#file-flags li")).to_contain_text("Line 2, memory")

    drop(page, "<img src=x>.docx", "PK")
    expect(page.locator("#file-error")).to_contain_text("<img src=x>.docx")
    expect(page.get_by_role("link")).to_have_count(0)
    expect(page.locator("img")).to_have_count(0)
