"""The GPU's tests, on this Python and its torch, with no install: python tests/gpu/run.py DEVICE RESULTS [SECONDS]

Each test has a process of its own, since one device assert would fail all that follow. The benchmark runs last, alone.
"""

import json
import os
import platform
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from xml.etree import ElementTree

ROOT = Path(__file__).resolve().parents[2]
CARRIED = ROOT / "build" / "gpu-packages"
BENCHMARK = "beside_torch_compile"
BENCHMARK_SECONDS = 90
DESCRIBE = "import torch; print(torch.__version__, torch.cuda.get_device_name() if torch.cuda.is_available() else '')"


def lay_out_checkout(site):
    """Make the checkout importable from `site`, with the entry points of its backends."""
    (site / "compilehub").symlink_to(ROOT / "compilehub")
    (site / "compilehub_backends").symlink_to(ROOT / "backends")
    info = site / "compilehub-0.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: compilehub\nVersion: 0\n")
    lines = [f"{path.stem} = compilehub_backends" for path in (ROOT / "backends").glob("[a-z]*.toml")]
    lines += ["[pytest11]", "compilehub = compilehub._pytest_plugin"]
    (info / "entry_points.txt").write_text("\n".join(["[compilehub.backends]", *lines]))


def pytest(*arguments, seconds=None):
    """Returns its exit status, or None if it ran out of time, and what it printed."""
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", *arguments]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(command, cwd=ROOT, text=True, start_new_session=True, **pipes) as process:
        try:
            output, _ = process.communicate(timeout=seconds)
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)  # with its compilers
            return None, process.communicate()[0]
    return process.returncode, output


def run_test(name, folder, deadline):
    start = time.monotonic()
    report = Path(tempfile.mkdtemp(dir=folder), "report.xml")
    status, output = pytest(name, f"--junitxml={report}", "-o", "junit_family=legacy", seconds=max(deadline - start, 0))
    result = {"test": name, "status": "passed", "seconds": round(time.monotonic() - start)}
    if report.exists():
        tree = ElementTree.parse(report)
        result.update({each.get("name"): each.get("value") for each in tree.iter("property")})
        for skipped in tree.iter("skipped"):
            result.update(status="skipped", reason=skipped.get("message"))
    if status != 0:
        result.update(status="out of time" if status is None else "failed", output=output[-6000:])
    print(result["status"], name, flush=True)
    return result


def main(device, results, seconds=460):
    deadline = time.monotonic() + float(seconds)
    with tempfile.TemporaryDirectory() as folder:
        lay_out_checkout(Path(folder))
        # The carried packages come last, since the machine's own may be for another Python.
        Path(folder, "sitecustomize.py").write_text(f"import sys\nsys.path.append({str(CARRIED)!r})\n")
        path = [folder, *filter(None, [os.environ.get("PYTHONPATH")])]
        os.environ.update(PYTHONPATH=os.pathsep.join(path), TEST_DEVICE=device, HF_HUB_OFFLINE="1")
        files = [path for path in sorted(ROOT.glob("tests/*/test_*.py")) if "mark.gpu" in path.read_text()]
        status, listing = pytest("--collect-only", "-m", "gpu", *(files if device != "cpu" else ["tests/gpu"]))
        names = [line for line in listing.splitlines() if "::" in line]
        if status or not names:
            remedy = "Where a package is missing, run `make gpu-packages` on a machine with a network, and copy build/."
            sys.exit(f"{listing}\n{remedy}")
        with ThreadPoolExecutor(max(2, min(8, os.cpu_count() // 2))) as pool:
            others = [name for name in names if BENCHMARK not in name]
            rows = list(pool.map(lambda name: run_test(name, folder, deadline - BENCHMARK_SECONDS), others))
        rows += [run_test(name, folder, deadline) for name in names if BENCHMARK in name]
    machine = subprocess.run([sys.executable, "-c", DESCRIBE], capture_output=True, text=True).stdout.strip()
    about = {"device": device, "python": platform.python_version(), "torch and GPU": machine}
    Path(results).write_text(json.dumps({**about, "tests": rows}, indent=2))
    statuses = [row["status"] for row in rows]
    print(", ".join(f"{statuses.count(status)} {status}" for status in dict.fromkeys(statuses)), f"in {results}")
    return 0 if "passed" in statuses and set(statuses) <= {"passed", "skipped"} else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
