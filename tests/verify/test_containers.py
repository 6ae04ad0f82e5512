"""The walker of containers, by which results are compared and arguments are copied."""

from torch import nn

from compilehub._util.containers import walk


def test_keys_that_print_alike_each_have_a_path():
    by_layer = {nn.ReLU(): 1, nn.ReLU(): 2}
    assert dict(walk(by_layer)) == {"[ReLU()]": 1, "[ReLU()]#1": 2}
