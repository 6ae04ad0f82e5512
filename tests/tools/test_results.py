import json
import os

import pytest
from helpers import TESTS, cli
from hypothesis import given
from hypothesis import strategies as st

from compilehub._cli import main
from compilehub._results import files

CSV = """dev,name,batch_size,speedup,abs_latency,compilation_latency,compression_ratio
cuda,alpha,4,2.0,1.5,10.5,0.5
cuda,béta,4,8.0,1200.5,20.5,0
cuda,gamma,4,0,0,0,0
"""
NAME = "inductor_huggingface_amp_training_cuda_performance.csv"


def record(metric, values, model="alpha", sha="a" * 40, time=1_700_000_000, device="cpu", reason=""):
    """A v3 record. `values` is a list of numbers, or an accuracy word."""
    fields = {"benchmark_values": values}
    if isinstance(values, str):
        fields = {"extra_info": {"benchmark_values": [values]}}
    return {
        "timestamp": time,
        "head_sha": sha,
        "benchmark": {"name": "suite", "mode": "inference", "dtype": "float32", "extra_info": {"device": device}},
        "model": {"name": model, "backend": "acme", "extra_info": {"reason": reason}},
        "metric": {"name": metric, **fields},
    }


def write(path, content):
    path.parent.mkdir(exist_ok=True)
    if isinstance(content, list):
        content = "".join(json.dumps(line) + "\n" for line in content)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def summary(*paths):
    return json.loads(cli("summary", "--json", *paths).out)


def test_pytorchs_csv_files_join_and_take_their_labels_from_the_path(tmp_path):
    write(tmp_path / "rocm" / NAME, CSV)
    accuracy = "name,accuracy\n\n\nalpha,pass\n\nbéta,eager_variation\ngamma,pass\ndelta,fail_accuracy\n"
    write(tmp_path / "rocm" / NAME.replace("performance", "accuracy"), accuracy)
    labels = {"device": "rocm", "arch": "unknown", "suite": "huggingface", "mode": "training", "dtype": "amp"}
    figures = {"passed": 2, "total": 4, "speedup": pytest.approx(4), "compile_seconds": 15.5, "memory_ratio": 0.5}
    assert summary(tmp_path) == [{**labels, "backend": "inductor", **figures}]


@pytest.mark.parametrize(
    "saved",
    [
        CSV.replace("\n", "\r\n").encode("utf-8-sig"),
        CSV.replace(",", "\t").encode("utf-16"),
        ("sep=;\n" + CSV.replace(",", ";").replace(".", ",").replace("1200", "1.200")).encode(),
        CSV.replace("\n", ",,\r").replace("name", '" Name"').replace("1200.5", '"1,200.5"') + ",,,,\r",
        CSV.rstrip(),
        'Results; of "May,,,\n,,,\n' + CSV.replace("abs_latency", "Abs Latency"),
    ],
    ids=["excel", "unicode text", "german", "mac", "no newline", "titled"],
)
def test_csv_as_spreadsheets_save_it(tmp_path, saved):
    assert files.load([write(tmp_path / "saved" / NAME, saved)]) == files.load([write(tmp_path / NAME, CSV)])


def test_lists_lines_and_records_without_a_metric(tmp_path):
    text = (
        json.dumps([{}, record("accuracy", "pass")], indent=2)
        + "\n"
        + json.dumps(record("instructions", [5], device="rocm"))
    )
    cpu, rocm = summary(write(tmp_path / "mixed.json", text))
    assert (cpu["passed"], cpu["speedup"], rocm["device"], rocm["passed"]) == (1, None, "rocm", None)
    assert "0" not in cli("summary", tmp_path).out.splitlines()[-1]


@given(cut=st.integers(1, 250))
def test_a_truncated_last_line_is_skipped_with_a_warning(tmp_path, cut):
    last = json.dumps(record("speedup", [1.5e-3, None], model="béta"))
    text = json.dumps(record("accuracy", "pass")) + "\n" + last[:-cut]
    done = cli("summary", "--json", write(tmp_path / "cut.jsonl", text))
    assert json.loads(done.out)[0]["total"] == 1
    assert "line 2: the last line is truncated" in done.err


def test_a_truncated_csv(tmp_path):
    assert "line 4: the last line is truncated" in cli("summary", write(tmp_path / NAME, CSV[:-8])).err


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.jsonl", '{}\n{"metric": \n{}\n', "a.jsonl, line 2: it is not valid JSON"),
        ("a.jsonl", "{}\nhello", "a.jsonl, line 2"),
        ("a.jsonl", [{}, record("speedup", ["fast"])], "line 2: speedup holds 'fast'"),
        ("a.jsonl", '{"metric": 3}', "line 1: metric must be an object"),
        ("a.jsonl", "", "no results"),
        ("a.csv", CSV.replace("8.0", "quick"), "a.csv, line 3: speedup is 'quick'"),
        ("a.csv", 'name,accuracy,note\na,pass,"see log\nb,fail_accuracy,x\n', "line 2: a quote is never closed"),
        ("a.csv", 'name,accuracy,note\na,pass,"see\nb,fail,x\nc,fail,log"\n', "line 2: a quote is not closed"),
        ("a.csv", 'name,speedup\na,"1,2,3"\n', "which is not a number"),
        ("a.csv", 'name,speedup\na,"1,200"\n', "may be 1200 or 1.2"),
        ("a.csv", 'name,speedup,compilation_latency\na,1.25,"1,200"\n', "line 2: compilation_latency is '1,200'"),
        ("a.csv", "name;speedup;compilation_latency\na;1,25;1.200\n", "write it with ',' as the decimal mark"),
        ("a.csv", CSV.encode("cp1252"), "save it as UTF-8"),
        ("a.csv", "x,y\n1,2\n", "needs the column 'name'"),
        ("a.xlsx", b"PK\x03\x04", "save it as CSV"),
    ],
)
def test_other_damage_names_the_file_and_line(tmp_path, name, content, message):
    assert message in cli("summary", write(tmp_path / name, content), status=2).err


def test_a_file_past_the_limit_is_refused_unread(tmp_path):
    with (tmp_path / "huge.jsonl").open("wb") as file:
        file.truncate(files.SIZE_LIMIT + 1)
    assert "limit of 256 MiB" in cli("summary", tmp_path, status=2).err


JSON = st.recursive(
    st.none() | st.floats() | st.integers() | st.text(max_size=3),
    lambda x: (
        st.lists(x, max_size=2)
        | st.dictionaries(st.sampled_from(["name", "extra_info", "benchmark_values", "origins"]), x)
    ),
)


@given(
    changes=st.dictionaries(st.sampled_from(["metric", "model", "benchmark", "runners", "timestamp"]), JSON),
    text=st.text('name,speedup"\n;1.\0', max_size=30),
)
def test_no_file_gives_a_traceback(tmp_path, changes, text):
    assert main(["summary", str(write(tmp_path / "a.json", [{**record("speedup", [2]), **changes}]))]) in (0, 2)
    assert main(["summary", str(write(tmp_path / "a.csv", "name,speedup\n" + text))]) in (0, 2)


@pytest.mark.parametrize(
    ("new", "problem"),
    [
        (record("speedup", [1.95]), None),
        (record("speedup", [1.2, 1.8, 2.4]), None),
        (record("speedup", [1.79, 1.8, 1.81]), "fell from 2.00 to 1.80"),
        (record("accuracy", "fail_accuracy"), "now fails"),
    ],
)
def test_a_regression_beyond_the_noise_exits_1(tmp_path, new, problem):
    base = write(tmp_path / "base.jsonl", [record("speedup", [2.0])])
    done = cli("summary", write(tmp_path / "new.jsonl", [new]), "--baseline", base, status=1 if problem else 0)
    assert (problem or "no regression") in done.out


@pytest.mark.parametrize(
    ("text", "figures", "warning"),
    [
        ('name,speedup,compilation_latency\na,1.25,"1,200.0"\n', {"compile_seconds": 1200}, ""),
        ("name;speedup;compilation_latency\na;1,250;1200.5\n", {"speedup": 1.25, "compile_seconds": 1200.5}, ""),
        ("name,speedup\na,1.200\n", {"speedup": pytest.approx(1.2)}, ""),
        ("name,accuracy\na,pass\nb,pass\nname,size,speedup\na,4,2\nb,4,2\n", {"passed": 2, "speedup": 2}, ""),
        ("name,speedup\na,1.5\nb,0.", {"total": 1}, "truncated"),
        ("name,accuracy\na,pass.\n", {"passed": 0}, "'pass.' of a is no known word"),
    ],
)
def test_a_csv_is_read_rightly_or_warned_of(tmp_path, text, figures, warning):
    done = cli("summary", "--json", write(tmp_path / "a.csv", text))
    (totals,) = json.loads(done.out)
    assert {key: totals[key] for key in figures} == figures
    if warning:
        assert warning in done.err
    else:
        assert not done.err


def test_a_file_of_another_kind_in_a_folder_is_skipped(tmp_path):
    write(tmp_path / NAME, CSV)
    write(tmp_path / "shapes.json", "[1, 2]")
    assert "skipped" in cli("summary", tmp_path).err


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_name_in_another_script_keeps_its_letters(tmp_path, encoding):
    name = "модель"
    (row,) = files.load([write(tmp_path / "a.csv", f"name,speedup\n{name},1.5\n".encode(encoding))])
    assert row.model == name


def test_machines_are_kept_apart_and_an_old_commit_stays_old(tmp_path):
    here = {"runners": [{"type": "x86_64", "cpu_info": "EPYC", "cpu_count": 2}]}
    there = {"runners": [{"type": "x86_64", "cpu_info": "Xeon", "cpu_count": 2}]}
    history = [(2, "a", 1), (1, "b", 2), (2, "a", 3)]
    records = [record("speedup", [speedup], sha=sha, time=1_700_000_000 + at) | here for speedup, sha, at in history]
    found = summary(write(tmp_path / "r.jsonl", [*records, record("speedup", [4]) | there]))
    assert [(row["machine"], round(row["speedup"])) for row in found] == [("EPYC, 2 cores", 1), ("Xeon, 2 cores", 4)]


def write_two_csv_runs(root):
    """Write a run that fails to `root/a`, and one that passes to `root/b`. Returns the second's file."""
    name = NAME.replace("performance", "accuracy")
    write(root / "a" / name, "name,accuracy\nalpha,fail_accuracy\n")
    return write(root / "b" / name, "name,accuracy\nalpha,pass\n")


def test_of_two_csv_runs_the_one_with_newer_files_counts(tmp_path):
    passing = write_two_csv_runs(tmp_path)
    os.utime(passing, (1_700_000_000, 1_700_000_000))
    done = cli("summary", "--json", tmp_path)
    assert json.loads(done.out)[0]["passed"] == 0
    assert f"{tmp_path / 'a'} is taken as the newest" in done.err


def test_of_two_csv_runs_copied_together_the_last_given_counts(tmp_path):
    write_two_csv_runs(tmp_path)
    assert summary(tmp_path / "a", tmp_path / "b")[0]["passed"] == 1
    assert summary(tmp_path / "b", tmp_path / "a")[0]["passed"] == 0


def test_the_latest_commit_is_summarized(tmp_path):
    path = write(tmp_path / "two.jsonl", [record("speedup", [3], sha="b", time=1_800_000_000), record("speedup", [2])])
    assert summary(path)[0]["speedup"] == pytest.approx(3)


def test_results_of_release_0_1_open_whole():
    path = TESTS / "data" / "results-0.1.jsonl"
    records = [json.loads(line) for line in path.read_text().splitlines()]
    rows = files.load([path])
    assert sum(len(row.metrics) + 1 for row in rows) == len(records)
    assert all(row.passed and row.served_by and row.spread is not None and row.revision for row in rows)


def test_the_spread_is_kept_when_records_are_out_of_order(tmp_path):
    records = [record("accuracy", "pass", time=1_700_000_100), record("speedup", [1.0, 2.0, 3.0])]
    (row,) = files.load([write(tmp_path / "results.jsonl", records)])
    assert row.spread == 0.25
