"""Pickles from releases 0.1 and 0.2. Each holds Linear(2, 1) with weights of 2 and a bias of 1, or else softsign."""

import pickle
import re

import pytest
import torch
from helpers import TESTS, python

# The backend that serves each kind of pickle, once it is loaded.
SERVERS = {
    "view": "eager",
    "view_in_parent": "aot_eager",
    "inplace": "aot_eager",
    "method": "aot_eager",
    "function": "aot_eager",
}
if torch.__version__.startswith("2.13."):  # these hold torch's own wrapper, which only that torch reads
    SERVERS |= {"torch_wrapper": "aot_eager", "torch_backend": "inductor"}


@pytest.fixture(params=["0.1", "0.2"])
def folder(request):
    return TESTS / "data" / f"pickles-{request.param}"


@pytest.mark.slow
def test_each_kind_loads_compiled_in_a_process_that_never_imported_us(folder):
    servers = SERVERS if folder.name.endswith("0.1") else SERVERS | {"view": "aot_eager"}
    python(f"""
        import pathlib, pickle, torch
        folder = pathlib.Path({str(folder)!r})
        loaded = {{kind: pickle.loads((folder / (kind + ".pickle")).read_bytes()) for kind in {list(SERVERS)}}}
        from helpers import served
        for kind, server in {servers}.items():
            for compiled in (loaded[kind], pickle.loads(pickle.dumps(loaded[kind]))):
                assert compiled(torch.ones(3, 2)).unique().item() == (0.5 if kind == "function" else 5), kind
                assert set(served(compiled)) == {{server}}, kind
    """)


def test_a_report_loads(folder):
    (graph,) = pickle.loads((folder / "report.pickle").read_bytes()).to_dict()["graphs"]
    assert (graph["backend"], graph["verified"], graph["attempts"][0]["outcome"]) == ("aot_eager", True, "served")


@pytest.mark.parametrize("kind", SERVERS)
def test_a_new_pickle_names_only_the_one_entry_point(folder, kind):
    data = pickle.dumps(pickle.loads((folder / f"{kind}.pickle").read_bytes()))
    assert set(re.findall(rb"compilehub\.\w+", data)) == {b"compilehub._pickles"}
