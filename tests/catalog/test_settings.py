import contextlib

import pytest
import torch
from helpers import backend, fail, falls_back, gate, served
from hypothesis import given
from hypothesis import strategies as st

import compilehub
from compilehub import CompilehubError, preferred_backend
from compilehub._catalog import settings


@pytest.fixture
def project(tmp_path, monkeypatch):
    (tmp_path / ".git").mkdir()
    (tmp_path / "src").mkdir()
    monkeypatch.chdir(tmp_path / "src")
    return tmp_path


def test_the_strongest_source_wins(project, monkeypatch):
    for name in ("file", "env", "call", "argument"):
        backend(name)
    (project / "pyproject.toml").write_text('[tool.compilehub.prefer]\ncpu = ["file"]\n')
    assert preferred_backend("cpu") == "file"
    monkeypatch.setenv("COMPILEHUB_BACKEND", "env")
    assert preferred_backend("cpu") == "env"
    assert preferred_backend("cuda", usable=False) == "inductor"
    compilehub.set_preferred_backend("cpu", "call")
    assert preferred_backend(torch.device("cpu")) == "call"
    for keywords in ({}, {"backend": "argument"}):
        compilehub.compile(gate, **keywords)(torch.ones(2))
    assert served() == ["call", "argument"]
    compilehub.set_preferred_backend("cpu", None)
    assert preferred_backend("cpu") == "env"


@pytest.mark.skipif(not hasattr(torch.compiler, "set_default_backend"), reason="new in torch 2.13")
def test_torchs_default_backend_counts():
    torch.compiler.set_default_backend("aot_eager")
    try:
        assert preferred_backend("cpu") == "aot_eager"
    finally:
        torch.compiler.set_default_backend(None)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_as_windows_saves_it(project, encoding):
    (project / "compilehub.toml").write_bytes('# é\r\ndisable = ["inductor"]\r\n'.encode(encoding))
    assert preferred_backend("cpu") == "eager"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\nstrict = \n", r"compilehub\.toml is not valid TOML.*line 2"),
        ("strcit = true", "did you mean 'strict'"),
        ('strict = "maybe"', "must be true or false"),
        ('[prefer]\ncpu = ["inducter"]', "did you mean 'inductor'"),
        ('[prefer]\ncdua = ["inductor"]', "did you mean 'cuda'"),
    ],
)
def test_a_bad_file_names_the_cause(project, text, message):
    (project / "compilehub.toml").write_text(text)
    with pytest.raises(CompilehubError, match=message):
        compilehub.compile(gate)


def test_options_count_only_in_a_named_file(project, monkeypatch):
    seen = backend("acme")
    path = project / "compilehub.toml"
    path.write_text("[options.acme]\nlevel = 3\n")
    with pytest.warns(UserWarning, match="is ignored"):
        compilehub.compile(gate, backend="acme")(torch.ones(2))
    assert seen.keywords == {}
    monkeypatch.setenv("COMPILEHUB_CONFIG", str(path))
    compilehub.compile(gate, backend="acme")(torch.ones(2))
    assert seen.keywords == {"options": {"level": 3}}


@pytest.mark.parametrize(
    ("value", "is_strict"), [("0", False), ("off", False), ("", False), ("1", True), ("True", True)]
)
def test_strict_from_the_environment(monkeypatch, value, is_strict):
    backend("broken", compile=fail)
    monkeypatch.setenv("COMPILEHUB_STRICT", value)
    expectation = pytest.raises(CompilehubError) if is_strict else falls_back()
    with expectation:
        compilehub.compile(gate, backend="broken")(torch.ones(2))


LINES = [
    "strict = 1",
    "verify = []",
    "prefer = 3",
    "[prefer]",
    "cpu = [1]",
    "[options]",
    "disable = 'a'",
    "[tool]",
    "x",
]


@given(data=st.binary(max_size=20) | st.lists(st.sampled_from(LINES)).map(lambda lines: "\n".join(lines).encode()))
def test_any_file_is_read_or_refused_by_name(tmp_path, data):
    path = tmp_path / "any.toml"
    path.write_bytes(data)
    settings._read_file.cache_clear()
    with contextlib.suppress(CompilehubError):
        assert settings._read_file(str(path))[1] == str(path)
