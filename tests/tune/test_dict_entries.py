"""Each way of writing to a dict is noticed, though only dicts with a new version are looked into."""

import collections

import pytest

from compilehub._tune.dict_entries import DictEntries


class Plain:
    def __init__(self):
        self.scale = 1


def watching(holder, keys, is_open_ended=False):
    entries = DictEntries()
    entries.add(holder, keys, is_open_ended)
    entries.remember()
    assert entries.are_same() and entries.are_same()
    return entries


@pytest.mark.parametrize("kind", [dict, collections.OrderedDict, collections.Counter])
@pytest.mark.parametrize(
    "write",
    [
        "d['scale'] = 2",
        "d['scale'] = 1.0",
        "d['shift'] = 2",
        "del d['scale']",
        "d.pop('scale')",
        "d.popitem()",
        "d.clear()",
        "d.update(scale=2)",
        "d |= {'scale': 2}",
        "d.setdefault('shift', 2)",
        "d.clear(); d.update({'scale': 2})",
    ],
)
def test_a_write_to_a_dict(kind, write):
    holder = kind(scale=1)
    entries = watching(holder, ["scale", "shift"])
    exec(write, {"d": holder})
    assert not entries.are_same()
    assert not entries.are_same()


@pytest.mark.parametrize("is_emptied_later", [False, True])
def test_an_empty_dict_that_is_filled_at_once(is_emptied_later):
    holder = {"other": 0} if is_emptied_later else {}
    entries = watching(holder, ["scale"])
    holder.clear()
    assert entries.are_same()
    holder.update({"scale": 2})
    assert not entries.are_same()


@pytest.mark.parametrize("write", ["each.scale = number", "global scale; scale = number"])
def test_a_write_by_bytecode_that_python_has_specialized(write):
    each, namespace = Plain(), {"scale": 1}
    exec(f"def write(each, number): {write}", namespace)
    for number in range(2, 200):
        entries = watching(namespace if "global" in write else vars(each), ["scale"])
        namespace["write"](each, number)
        assert not entries.are_same()


def test_a_write_that_is_undone_or_to_another_key_is_no_change():
    holder = {"scale": 1, "step": 0}
    entries = watching(holder, ["scale"], is_open_ended=True)
    holder.update(scale=2, step=1)
    assert not entries.are_same()
    holder["scale"] = 1
    assert entries.are_same()
    holder["new"] = 1
    assert not entries.are_same()
