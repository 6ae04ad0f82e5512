"""Models exported by hand, as rivals for `compilehub bench --versus benchmarks/exports.py:openvino`."""

import copy
import os
import tempfile
from collections.abc import Callable
from typing import Any

import torch

os.environ.setdefault("OPENVINO_TELEMETRY_OPTOUT", "1")
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")


class _Positional(torch.nn.Module):
    """A model that takes its keyword arguments by position, and returns a tuple in place of a dict."""

    def __init__(self, model: torch.nn.Module, keywords: list[str]) -> None:
        super().__init__()
        self.model = model
        self.keywords = keywords

    def forward(self, *values: torch.Tensor) -> Any:
        if self.keywords:
            kwargs = dict(zip(self.keywords, values, strict=True))
            output = self.model(**kwargs)
        else:
            output = self.model(*values)
        return tuple(output.values()) if isinstance(output, dict) else output


def _export(model: torch.nn.Module, args: list[Any], kwargs: dict[str, Any]) -> torch.export.ExportedProgram:
    own = copy.deepcopy(model)  # a runtime keeps NumPy views of the weights, which would slow the tuned model
    return torch.export.export(_Positional(own, list(kwargs)).eval(), (*args, *kwargs.values()))


def openvino(model: torch.nn.Module, args: list[Any], kwargs: dict[str, Any]) -> Callable[..., Any]:
    import openvino as ov

    shapes = [list(value.shape) for value in (*args, *kwargs.values())]
    converted = ov.convert_model(_export(model, args, kwargs), input=shapes)
    settings = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": torch.get_num_threads()}
    request = ov.compile_model(converted, "CPU", settings).create_infer_request()

    def run(*args: Any, **kwargs: Any) -> Any:
        arrays = [tensor.numpy() for tensor in (*args, *kwargs.values())]
        return request.infer(arrays, share_inputs=True)

    return run


def onnxruntime(model: torch.nn.Module, args: list[Any], kwargs: dict[str, Any]) -> Callable[..., Any]:
    import onnxruntime as ort

    options = ort.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    with tempfile.TemporaryDirectory() as folder:
        torch.onnx.export(_export(model, args, kwargs), f=f"{folder}/model.onnx", dynamo=True, verbose=False)
        session = ort.InferenceSession(f"{folder}/model.onnx", options)
    names = [value.name for value in session.get_inputs()]

    def run(*args: Any, **kwargs: Any) -> Any:
        arrays = [tensor.numpy() for tensor in (*args, *kwargs.values())]
        return session.run(None, dict(zip(names, arrays, strict=True)))

    return run
