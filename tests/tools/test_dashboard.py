"""The page, in headless Chromium."""

import contextlib
import io
import random
import re
import shutil

import pytest
from helpers import cli
from test_results import CSV, NAME, record, summary, write

from compilehub._cli import main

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

        def show(records, *others, fragment=""):
            cli("dashboard", write(tmp_path / "results.jsonl", records), *others, "-o", tmp_path / "site")
            page.goto("about:blank")
            page.goto((tmp_path / "site" / "index.html").as_uri() + fragment)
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
    assert set(cells[1:]) <= set(page.locator("#summary td").all_inner_texts())
    assert cells[0] in page.inner_text("#common")


@pytest.mark.slow
def test_a_hundred_thousand_records_stay_usable(open_page):
    page = open_page([record("speedup", [1 + n % 7], model=f"m{n // 2}", sha=str(n % 2)) for n in range(100_000)])
    expect(model_cells(page)).to_have_count(50)
    page.fill("#model", "m49999")
    expect(model_cells(page)).to_have_text(["m49999"])


def drawn_history(rng):
    """Five runs, each of some of the models on some of the backends, with failures and changes of speed."""
    runs = []
    for day in range(5):
        run = []
        for backend in ("acme", "other"):
            for model in ("bert", "gpt", "vit", "t5"):
                if rng.random() < 0.7 or (backend, model) == ("acme", "bert"):
                    where = {"model": model, "sha": "abcde"[day] * 40, "time": 1_700_000_000 + day * 86_400}
                    records = [
                        record("accuracy", rng.choice(["pass"] * 5 + ["fail_accuracy"]), **where),
                        record(
                            "speedup", [rng.choice([1, 1.9, 2, 2]) * rng.uniform(0.9, 1.1) for _ in range(5)], **where
                        ),
                        record("compilation_latency", [rng.choice([10, 10, 11, 30])], **where),
                        record("compression_ratio", [rng.choice([1, 1, 0.95, 0.7])], **where),
                    ]
                    for each in records:
                        each["model"]["backend"] = backend
                    run += records
        runs.append(run)
    return runs


def cases_in(text, pattern):
    return {(model, labels.split()[-1]) for model, labels in re.findall(pattern, text)}


def cases_on(page, rows):
    cells = (page.locator(f"#models {rows} td[title={title}]").all_inner_texts() for title in ("Model", "Backend"))
    return set(zip(*cells, strict=True))


@pytest.mark.slow
def test_the_page_and_summary_agree_on_generated_histories(open_page, tmp_path):
    for seed in range(6):
        runs = drawn_history(random.Random(seed))
        page = open_page([each for run in runs for each in run])
        for split in (1, 2, 4):
            base = write(tmp_path / "base.jsonl", [each for run in runs[:split] for each in run])
            new = write(tmp_path / "new.jsonl", [each for run in runs[split:] for each in run])
            with contextlib.redirect_stdout(io.StringIO()) as out, contextlib.redirect_stderr(io.StringIO()) as err:
                main(["summary", str(new), "--baseline", str(base)])
            page.select_option("#base", "abcde"[split - 1] * 40)
            assert cases_on(page, "tr.regression") == cases_in(out.getvalue(), r"regression: (\w+) \((.*?)\)")
            missing = cases_on(page, "tr:has(td[title=Accuracy]:has-text('missing'))")
            assert cases_in(err.getvalue(), r"warning: (\w+) \((.*?)\) is missing") <= missing
        page.select_option("#base", "none")
        speedups = [f"{each['speedup']:.2f}\u00d7" for each in summary(tmp_path / "results.jsonl")]
        expect(page.locator("#summary td[title=Speed-up]")).to_have_text(speedups)


def test_each_figure_names_its_own_commit_and_none_is_compared_with_itself(open_page):
    page = open_page(commits({"bert": 2, "vit": 2, "gone": 2}, {"vit": 2}, {"bert": 1, "vit": 2}))
    expect(page.locator("#models td[title=Commit]")).to_have_text(
        ["aaaaaaaa → cccccccc", "bbbbbbbb → cccccccc", "aaaaaaaa"]
    )
    page = open_page(commits({"bert": 1, "vit": 1}, {"vit": 2}), fragment="#base=bbbb&new=aaaa")
    expect(page.locator("#models td[title=Speed-up]")).to_have_text(["1.00\u00d7", "2.00\u00d7 → 1.00\u00d7 ▼"])


@pytest.mark.slow
def test_the_trend_keeps_the_order_of_the_commits(open_page, tmp_path):
    def drawn():
        return page.evaluate("document.querySelector('#trend > div').data.map(({x, y}) => [x, y])")

    again = record("speedup", [2], model="bert", time=1_800_000_000)
    page = open_page([*commits({"bert": 2}, {"bert": 1}), again])
    ((dates, speedups),) = drawn()
    assert dates == sorted(dates) and speedups == pytest.approx([2, 1])

    late = record("speedup", [1.2], model="bert", sha="c" * 40, time=1_700_000_000 + 2 * 86_400)
    late["model"]["backend"] = "a late one"
    page = open_page([late, *commits({"bert": 1}, {"bert": 1.5}, {"bert": 2})], write(tmp_path / "csv" / NAME, CSV))
    assert [places for places, _ in drawn()] == [[3], [1, 2, 3], [0]]
    expect(page.locator(".panel:has-text('Speed-up')")).to_contain_text("2 machines or devices")


@pytest.mark.slow
def test_a_laptops_screen_the_back_button_and_a_mistyped_commit(open_page):
    records = [each for run in drawn_history(random.Random(0)) for each in run]
    for number, each in enumerate(records):
        each["benchmark"].update(
            mode=["inference", "training"][number // 4 % 2], dtype=["float32", "bfloat16"][number // 8 % 2]
        )
    page = open_page(records, fragment="#new=nonsense")
    expect(page.locator("#notice")).to_contain_text('"nonsense" is not in these results')
    page.set_viewport_size({"width": 1280, "height": 720})
    for table in ("summary", "models"):
        page.click(f"#{table} th:has-text('Memory ratio')")
        box = page.locator(f"#{table} td[title='Memory ratio']").first.bounding_box()
        assert box["x"] + box["width"] <= 1280
    page.select_option("#backend", "acme")
    page.type("#model", "bert")
    page.go_back()
    expect(page.locator("#backend")).to_have_value("acme")
    expect(page.locator("#model")).to_have_value("")
