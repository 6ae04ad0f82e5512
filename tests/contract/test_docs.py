"""Every snippet of the README and docs/ is run, a page at a time, in an empty folder."""

import re
import shlex

import pytest
import tomli
from helpers import ROOT, run, torchrun

from compilehub._catalog import selection, settings
from compilehub._catalog.manifest_reader import parse_manifest

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)


def check_toml(name, text, folder, monkeypatch):
    if name == "compilehub.toml":
        (path := folder / "settings.toml").write_text(text)
        with monkeypatch.context() as patch:
            patch.setenv("COMPILEHUB_CONFIG", str(path))
            selection.check_settings(settings.current_settings())
    elif name == "pyproject.toml":
        example = tomli.loads((ROOT / "examples/acme-compiler/pyproject.toml").read_text())
        assert tomli.loads(text)["project"]["entry-points"] == example["project"]["entry-points"]
    else:
        assert not parse_manifest(tomli.loads(text)).unknown_keys


def run_command(line, folder):
    program, *arguments = shlex.split(line, comments=True)
    if program == "make":  # these tests run under it
        assert f"\n{arguments[0]}:" in (ROOT / "Makefile").read_text()
    elif program == "pip":
        run("-m", "pip", *arguments, "--dry-run", "--no-index", "--no-build-isolation", cwd=ROOT)
    elif program == "torchrun":
        torchrun(*arguments[2:], cwd=folder)
    else:
        run("-m", program, *arguments, cwd=folder)


@pytest.mark.slow
@each_page
def test_snippets(page, tmp_path, monkeypatch):
    program = []
    for language, text in re.findall(r"^```(.*?)\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL):
        name = named[1] if (named := re.match(r"# (\S+\.(?:py|toml))", text)) else None
        if language == "toml":
            check_toml(name, text, tmp_path, monkeypatch)
        elif language == "python":
            (tmp_path / name).write_text(text) if name else program.append(text)
        elif language == "sh":
            for line in text.splitlines():
                run_command(line, tmp_path)
        else:
            assert language == "text" or language.startswith("{")  # output, or a directive for Sphinx
    if program:
        (tmp_path / "page.py").write_text("\n".join(program))
        run("page.py", cwd=tmp_path)


@each_page
def test_links(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists()
        assert not anchor or f"# {anchor.replace('-', ' ')}\n" in re.sub(r"[][`.*]", "", path.read_text().lower())
