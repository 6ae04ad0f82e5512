import json
import os
import re
import shutil
import sys
import zipfile

import pytest
import torch
from helpers import ROOT, backend, cli, falls_back, gate, install, outcomes, python, run, served
from hypothesis import given
from hypothesis import strategies as st

import compilehub
from compilehub import CompilehubError
from compilehub._catalog.manifest_reader import KEYS, parse_manifest

MANIFEST = 'schema = 1\ncompile = "{0}:build"\n[devices]\ncpu = {1}\n'
WORKING = "def build(graph, inputs): return graph.forward"


def plugin(site, name, code=WORKING, manifest=None, priority=60, project=None):
    package = f"{project or name}_pkg"
    files = {f"{package}/__init__.py": code, f"{package}/{name}.toml": manifest or MANIFEST.format(package, priority)}
    install(site, project or name, files, f"[compilehub.backends]\n{name} = {package}\n")


def listed():
    return {backend.name: backend for backend in compilehub.list_backends()}


def test_importing_and_listing_load_no_torch_and_no_plugin(site):
    plugin(site, "loud", "raise SystemExit('imported')")
    output = python("""
        import sys, compilehub
        print([each.name for each in compilehub.list_backends()], compilehub.preferred_backend("hpu", usable=False))
        assert not {"torch", "loud_pkg", "compilehub_backends", "openvino", "hypothesis"} & set(sys.modules)
    """)
    assert "'loud'" in output
    assert output.split()[-1] == "hpu_backend"


@pytest.mark.parametrize("form", ["wheel", "editable"])
@pytest.mark.slow
def test_the_example_package_installs_and_serves(form, tmp_path):
    source = shutil.copytree(ROOT / "examples/acme-compiler", tmp_path / "source")
    target = tmp_path / "target"
    flags = ["-q", "--no-deps", "--no-index", "--no-build-isolation", "--target", target]
    if form == "editable":
        flags.append("-e")
    run("-m", "pip", "install", *flags, source)
    output = python(f"""
        import site; site.addsitedir({str(target)!r})
        import compilehub, helpers, torch
        compilehub.compile(helpers.gate, backend="acme", strict=True)(torch.ones(2))
        print(helpers.served())
    """)
    assert "['acme']" in output


def test_a_zipped_plugin_with_a_dotted_package_is_read_without_importing_it(site, tmp_path, monkeypatch):
    files = {"outer/__init__.py": "1 / 0", "outer/inner/zipped.toml": MANIFEST.format("outer.inner", 7)}
    folder = tmp_path / "unzipped"
    install(folder, "zipped", files, "[compilehub.backends]\nzipped = outer.inner\n")
    with zipfile.ZipFile(tmp_path / "plugin.zip", "w") as archive:
        for path in folder.rglob("*"):
            archive.write(path, path.relative_to(folder))
    monkeypatch.syspath_prepend(tmp_path / "plugin.zip")
    assert listed()["zipped"].devices == {"cpu": 7}
    assert "outer" not in sys.modules


@pytest.mark.parametrize(("name", "code"), [("raises", "1 / 0"), ("exits", "raise SystemExit(3)"), ("empty", "")])
def test_a_plugin_that_cannot_load_hands_the_graph_on(site, name, code):
    plugin(site, name, code, priority=90)
    backend("next", devices={"cpu": 80})
    compiled = compilehub.compile(gate)
    with falls_back(f"'{name}' failed: loading it raised .* Now served by 'next'"):
        compiled(torch.ones(2))
    assert outcomes(compiled) == [(name, "failed"), ("next", "served")]


@pytest.mark.parametrize(
    ("manifest", "reason"),
    [
        ("schema = 1\n[devices\n", r"bad\.toml is not valid TOML.*line 2"),
        ("schema = 4\n", "upgrade compilehub"),
        ('schema = 1\ncompile = "a:b"\n[device]\ncpu = 1\n', "is 'device' a typo"),
        ('schema = 1\ncompile = "a"\n[devices]\ncpu = 1\n', "must look like"),
        ('schema = 1\ncompile = "a:b"\n[devices]\ncpu = "high"\n', "must be an integer"),
        (
            'schema = 1\ncompile = "a:b"\nrequires = ["absent>=2"]\ninstall = "get it"\n[devices]\ncpu = 99\n',
            "absent>=2.*get it",
        ),
        ("#" * (2 << 20), "limit of 1 MiB"),
    ],
    ids=range(7),
)
def test_a_bad_manifest_costs_only_its_plugin(site, manifest, reason):
    plugin(site, "bad", manifest=manifest)
    assert re.search(reason, listed()["bad"].why_unusable())
    assert compilehub.preferred_backend("cpu") == "inductor"


WINDOWS_MANIFEST = ("# café\n" + MANIFEST.format("saved_pkg", 5)).replace("\n", "\r\n")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_manifest_as_windows_saves_it(site, encoding):
    plugin(site, "saved", manifest=WINDOWS_MANIFEST.encode(encoding))
    assert listed()["saved"].devices == {"cpu": 5}


def test_a_manifest_in_a_legacy_encoding_gets_the_remedy(site):
    plugin(site, "saved", manifest=WINDOWS_MANIFEST.encode("cp1252"))
    assert re.search(r"saved\.toml is not text in UTF-8.*save it as UTF-8", listed()["saved"].why_unusable())


def test_a_malformed_entry_point_names_its_value(site):
    install(site, "odd", {}, "[compilehub.backends]\nodd = some/folder\n")
    assert "'some/folder' should name the package" in listed()["odd"].why_unusable()


def test_a_broken_neighbor_hides_nothing(site):
    install(site, "aaa", {}, "[console_scripts]\nno equals sign\n")
    install(site, "aab", {}, b"\xff\xfe\x00bad")
    plugin(site, "sound")
    assert compilehub.preferred_backend("cpu") == "sound"


def test_reserved_duplicate_and_overriding_names(site):
    plugin(site, "twice", project="one")
    plugin(site, "twice", project="two")
    plugin(site, "eager")
    plugin(site, "inductor", project="fork", priority=51)
    reasons = [
        (each.name, each.why_unusable()) for each in compilehub.list_backends() if each.name in ("twice", "eager")
    ]
    assert [name for name, _ in reasons] == ["eager", "twice", "twice"]
    assert "reserved" in reasons[0][1]
    assert "one 1.0 and two 1.0" in reasons[1][1]
    assert listed()["inductor"].devices == {"cpu": 51}
    backend("inductor", devices={"cpu": 52})
    assert listed()["inductor"].devices == {"cpu": 52}
    with pytest.raises(CompilehubError, match="reserved"):
        backend("fastest")


def test_env_holds_defaults_only(monkeypatch):
    monkeypatch.setattr("os.environ", {"ACME_KEPT": "mine"})
    seen = {}
    backend("acme", env={"ACME_KEPT": "0", "ACME_NEW": "0"}, probe=lambda device: seen.update(os.environ))
    assert listed()["acme"].why_unusable() is None
    assert seen == {"ACME_KEPT": "mine", "ACME_NEW": "0"}


def test_two_hundred_plugins(site):
    for number in range(200):
        plugin(site, f"many{number:03}", priority=number)
    compiled = compilehub.compile(gate)
    compiled(torch.ones(2))
    assert served(compiled) == ["many199"]
    assert [name for name in sys.modules if name.startswith("many")] == ["many199_pkg"]


VALUES = st.recursive(
    st.booleans() | st.integers() | st.text(max_size=5) | st.sampled_from(["a:b", "cpu", "float32"]),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["cpu", "dtypes", "enter", "mode"]), inner)
    ),
)


@given(
    st.dictionaries(
        st.sampled_from([*KEYS, "operators", "export", "values", "schema", "capabilities", "stray"]), VALUES, max_size=3
    )
)
def test_any_manifest_is_read_or_clearly_refused(changes):
    try:
        manifest = parse_manifest({"schema": 1, "compile": "a:b", "devices": {"cpu": 1}, **changes})
    except CompilehubError as error:
        assert str(error)
    else:
        assert manifest.fault or manifest.devices


def test_list_gives_reasons_and_hints(site):
    plugin(site, "bad", manifest="[")
    rows = {row["name"]: row for row in json.loads(cli("list", "--json").out)}
    assert rows["inductor"]["usable_on"][0] == "cpu"
    assert "pip install torch-npu" in rows["npu"]["why_unusable"]
    assert "not valid TOML" in cli("list").out


@pytest.mark.slow
def test_doctor_survives_crashes_and_hangs(site, monkeypatch):
    plugin(site, "crashes", "import os\ndef build(graph, inputs): os._exit(7)", priority=0)
    plugin(site, "works", manifest="colour = 1\n" + MANIFEST.format("works_pkg", 0))
    monkeypatch.setenv("COMPILEHUB_STRICT", "0")
    known = listed()
    monkeypatch.setattr(compilehub, "list_backends", lambda: [known["crashes"], known["works"]])
    found = json.loads(cli("doctor", "--json", status=1).out)
    assert [row["status"] for row in found["backends"]] == ["failed", "ok"]
    assert "exited with status 7" in found["backends"][0]["detail"]
    assert {"setting": "strict", "value": False, "source": "COMPILEHUB_STRICT"} in found["settings"]
    assert "colour" in found["manifest_notes"][0]
    assert "timed out" in cli("doctor", "--timeout", "0.01", status=1).out


@pytest.mark.parametrize("command", ["list", pytest.param("doctor", marks=pytest.mark.slow)])
def test_a_backend_that_only_torch_knows_is_shown(site, monkeypatch, command):
    source = "def backend(graph, inputs):\n    return graph.forward\n"
    install(site, "vendor", {"vendor.py": source}, "[torch_dynamo_backends]\nvendor_cpu = vendor:backend\n")
    monkeypatch.setattr(compilehub, "list_backends", list)  # doctor would compile on each of those
    (line,) = [line for line in cli(command).out.splitlines() if line.startswith("vendor_cpu")]
    assert "registered only with torch, by vendor 1.0" in line and (command == "list" or " ok " in line)
