"""The page, in headless Chromium."""

import shutil

import pytest
from helpers import cli
from test_results import record, summary, write

playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed")
HOSTILE = '</script><img src=x onerror="window.hacked=1"><!--'


@pytest.fixture
def open_page(tmp_path):
    with playwright.sync_playwright() as driver:
        flags = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
        browser = driver.chromium.launch(executable_path=CHROMIUM, args=flags)
        page = browser.new_page(offline=True)
        problems = []

        def note_network_request(request):
            if not request.url.startswith(("file:", "blob:", "data:")):
                problems.append(request)

        page.on("pageerror", lambda error: problems.append(error))
        page.on("request", note_network_request)

        def show(records):
            cli("dashboard", write(tmp_path / "results.jsonl", records), "-o", tmp_path / "site")
            page.goto((tmp_path / "site" / "index.html").as_uri())
            page.wait_for_selector("#trend svg")
            return page

        yield show
        assert not problems


def model_cells(page):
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
    expect(page.locator("#models tr.regression td:first-child")).to_have_text(["alpha", "gamma"])
    expect(page.locator("#models")).to_contain_text("it crashed")
    page.select_option("#device", "rocm")
    expect(model_cells(page)).to_have_text([HOSTILE])
    assert "0.00" not in page.inner_text("main")
    assert page.evaluate("window.hacked") is None
    page.select_option("#device", "cpu")
    page.click("#models th:has-text('Speed-up')")
    page.wait_for_selector("#models th[aria-sort=ascending]")
    page.click("#models th:has-text('Speed-up')")
    expect(model_cells(page)).to_have_text(["beta", "alpha", "gamma"])
    page.reload()
    expect(model_cells(page)).to_have_text(["beta", "alpha", "gamma"])
    page.select_option("#new", "a" * 40)
    expect(page.locator("tr.regression")).to_have_count(0)


def commits(*runs):
    """Records of runs at commits a, b, c..., each a speed-up by model."""
    records = []
    for day, speedups in enumerate(runs):
        sha = "abcdef"[day] * 40
        time = 1_700_000_000 + day * 86_400
        for model, speedup in speedups.items():
            records.append(record("speedup", [speedup], model=model, sha=sha, time=time))
    return records


def test_a_partial_run_hides_neither_a_regression_nor_a_model(open_page, tmp_path):
    page = open_page(commits({"bert": 2, "vit": 2, "slow": 0.5}, {"vit": 2}, {"bert": 1, "vit": 2}))
    (figures,) = summary(tmp_path / "results.jsonl")
    expect(page.locator("#models tr.regression td:first-child")).to_have_text(["bert"])
    expect(page.locator("#models tr:has-text('slow')")).to_contain_text("missing")
    expect(page.locator("#summary td[title=Speed-up]")).to_have_text(
        f"{figures['speedup']:.2f}\u00d72 on both sides: 2.00\u00d7 → 1.41\u00d7 ▼"
    )
    assert page.inner_text("#base option") == "Previous: bbbbbbbb"
    assert page.inner_text("#new option") == "Latest: cccccccc"
    page.select_option("#base", "c" * 40)
    expect(page.locator("#notice")).to_contain_text("are the same")


@pytest.mark.slow
def test_typing_the_keyboard_a_phone_and_a_dark_theme(open_page):
    page = open_page(commits({f"model {n}": 1 + n / 99 for n in range(60)}))
    page.focus("#models-Next")
    page.keyboard.press("Enter")
    expect(model_cells(page)).to_have_count(10)
    expect(page.locator("#models-Next")).to_be_focused()
    page.type("#model", "model 5")
    expect(model_cells(page)).to_have_count(11)
    page.click("#models th:has-text('Speed-up')")
    expect(page.locator("#models th[aria-sort=ascending] button")).to_be_focused()
    page.fill("#model", "")
    page.set_viewport_size({"width": 390, "height": 800})
    page.emulate_media(color_scheme="dark")
    expect(model_cells(page)).to_have_count(50)
    box = page.locator("#models td[title='Memory ratio']").first.bounding_box()
    assert box["x"] + box["width"] <= 390
    expect(page.locator("body")).to_have_css("background-color", "rgb(18, 22, 29)")


@pytest.mark.slow
def test_the_page_shows_summarys_figures_for_what_bench_wrote(open_page, tmp_path):
    path = tmp_path / "measured.jsonl"
    cli("bench", "-o", path, "--model", "mlp", "--backend", "aot_eager", "--warm")
    page = open_page(path.read_text())
    (figures,) = summary(path)
    cells = [figures["machine"], "1/1", f"{figures['speedup']:.2f}\u00d7", f"{figures['compile_seconds']:.1f} s"]
    assert set(cells) <= set(page.locator("#summary td").all_inner_texts())


@pytest.mark.slow
def test_a_hundred_thousand_records_stay_usable(open_page):
    page = open_page([record("speedup", [1 + n % 7], model=f"m{n // 2}", sha=str(n % 2)) for n in range(100_000)])
    expect(model_cells(page)).to_have_count(50)
    page.fill("#model", "m49999")
    expect(model_cells(page)).to_have_text(["m49999"])
