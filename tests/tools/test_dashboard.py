"""The page, in headless Chromium."""

import shutil

import pytest
from helpers import cli
from test_results import record, write

playwright = pytest.importorskip("playwright.sync_api")
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed")
HOSTILE = '</script><img src=x onerror="window.hacked=1"><!--'


@pytest.fixture
def open_page(tmp_path):
    with playwright.sync_playwright() as driver:
        flags = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
        page, problems = driver.chromium.launch(executable_path=CHROMIUM, args=flags).new_page(offline=True), []
        page.on("pageerror", lambda error: problems.append(error))
        page.on(
            "request", lambda request: request.url.startswith(("file:", "blob:", "data:")) or problems.append(request)
        )

        def show(records):
            cli("dashboard", write(tmp_path / "results.jsonl", records), "-o", tmp_path / "site")
            page.goto((tmp_path / "site" / "index.html").as_uri())
            page.wait_for_selector("#trend svg")
            return page

        yield show
        assert not problems


def names(page):
    return page.locator("#models tbody td:first-child")


def test_filters_sorting_and_regressions_live_in_the_url(open_page):
    new = {"sha": "b" * 40, "time": 1_700_100_000}
    page = open_page(
        [
            *(record("speedup", [2.0], model=model) for model in ("alpha", "beta", "gamma")),
            record("speedup", [1.0], **new),
            record("speedup", [2.02], model="beta", **new),
            record("accuracy", "fail_to_run", model="gamma", reason="it crashed", **new),
            record("accuracy", "pass", model=HOSTILE, device="rocm", **new),
        ]
    )
    expect = playwright.expect
    expect(page.locator("#models tr.regression td:first-child")).to_have_text(["alpha", "gamma"])
    expect(page.locator("#models")).to_contain_text("it crashed")
    page.select_option("#device", "rocm")
    expect(names(page)).to_have_text([HOSTILE])
    assert "0.00" not in page.inner_text("main") and page.evaluate("window.hacked") is None
    page.select_option("#device", "cpu")
    page.click("#models th:has-text('Speed-up')")
    page.wait_for_selector("#models th[aria-sort=ascending]")
    page.click("#models th:has-text('Speed-up')")
    expect(names(page)).to_have_text(["beta", "alpha", "gamma"])
    page.reload()
    expect(names(page)).to_have_text(["beta", "alpha", "gamma"])
    page.select_option("#new", "a" * 40)
    expect(page.locator("tr.regression")).to_have_count(0)


@pytest.mark.slow
def test_a_hundred_thousand_records_stay_usable(open_page):
    page = open_page([record("speedup", [1 + n % 7], model=f"m{n // 2}", sha=str(n % 2)) for n in range(100_000)])
    playwright.expect(names(page)).to_have_count(50)
    page.fill("#model", "m49999")
    page.press("#model", "Enter")
    playwright.expect(names(page)).to_have_text(["m49999"])
