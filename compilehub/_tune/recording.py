"""Recording the calls that a function makes of a model, and of its submodules, as examples."""

import contextlib
import functools
import inspect
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from torch import nn

from .. import _torch
from .._errors import CompilehubError
from .._graphs.tensors import size_in_bytes
from . import routes
from .examples import Example
from .parts import MOST_PARTS, worth_tuning
from .signature import CallSignature, PartSignature
from .trees import NotCovered

# Past either limit, every second example is dropped.
_MOST_KEPT = 128
_MOST_BYTES = 1 << 30


class Recording:
    """An even sample of one module's calls, with the first of each kind.

    Attributes:
        reasons: Why some calls are no examples, by the code of the cause.
    """

    def __init__(self, module: nn.Module, name: str) -> None:
        self.module = module
        self.name = name
        self.signature = signature_of(module, is_part=bool(name))
        self.reasons: dict[str, str] = {}
        self._kept: list[Example] = []
        self._count = 0
        self._stride = 1

    def call(self, forward: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        """Record a call, and make it. Where its arguments cannot be taken apart, those of its parts are recorded."""
        try:
            self._add(Example.of(self.signature.bind(args, kwargs)))
        except (NotCovered, RecursionError) as reason:
            code = getattr(reason, "code", "arguments")
            self.reasons[code] = str(reason)
            if code == "arguments":
                return forward(*args, **kwargs)
        with routes.suspended():
            return forward(*args, **kwargs)

    def examples(self) -> list[Example]:
        try:
            return completed(self.signature, self._kept)
        except NotCovered as reason:
            self.reasons[reason.code] = str(reason)
            return []

    def _add(self, example: Example) -> None:
        self._count += 1
        if self._count % self._stride == 0 or all(example.key != known.key for known in self._kept):
            self._kept.append(example)
        most_bytes = _MOST_BYTES // MOST_PARTS if self.name else _MOST_BYTES
        is_large = size_in_bytes(tensor for each in self._kept for tensor in each.tensors) > most_bytes
        if is_large or len(self._kept) > _MOST_KEPT:
            firsts = {each.key: id(each) for each in reversed(self._kept)}.values()
            self._kept = [each for index, each in enumerate(self._kept) if index % 2 or id(each) in firsts]
            self._stride *= 2


class Recorder:
    """The recordings of a model and of the outermost of its submodules that are called beside its `forward`."""

    def __init__(self, model: nn.Module) -> None:
        self.whole = Recording(model, "")
        self.parts: dict[int, Recording] = {}  # by the module's id
        self._modules = worth_tuning(model)
        self._names = {id(module): name for name, module in self._modules.items()}

    def record(self, use: Callable[[nn.Module], object]) -> None:
        """Record the calls that `use` makes."""
        model = self.whole.module
        forward = model.forward
        plain = forward._compilehub_plain if isinstance(forward, _torch.UnwrappedByTorch) else forward
        parameters = inspect.signature(plain, follow_wrapped=False)

        @functools.wraps(forward)
        def recording(*args: Any, **kwargs: Any) -> Any:
            try:
                parameters.bind(*args, **kwargs)
            except TypeError as error:
                form = "An example is a tuple of arguments or a dict of keywords, so one dict argument is [(batch,)]"
                raise CompilehubError(f"an example does not fit the model's forward: {error}. {form}") from None
            return self.whole.call(forward, args, kwargs)

        # On the model itself, since `use` may reach it by another way.
        with _with_forward(model, recording), routes.routed(self._modules.values(), self._on_call):
            use(model)

    def record_inside(self, recording: Recording, examples: Sequence[Example]) -> None:
        """Record what a module's `forward` calls for these examples."""
        with routes.routed(self._modules.values(), self._on_call):
            for example in examples:
                recording.signature.call(recording.module.forward, example.arguments())

    def _on_call(self, module: nn.Module, args: Any, kwargs: Any) -> Any:
        is_new = id(module) not in self.parts
        if _torch.has_own_hooks(module) or id(module) not in self._names or (is_new and len(self.parts) >= MOST_PARTS):
            return _torch.call_without_override(module, args, kwargs)
        if is_new:
            self.parts[id(module)] = Recording(module, self._names[id(module)])
        return self.parts[id(module)].call(module.forward, args, kwargs)


def completed(signature: CallSignature, examples: Sequence[Example]) -> list[Example]:
    """The examples, with any that an export needs in order to serve every size."""
    return list(map(Example.of, signature.complete([example.arguments() for example in examples])))


def signature_of(model: nn.Module, is_part: bool) -> CallSignature:
    is_from_transformers = any(kind.__module__.startswith("transformers.") for kind in type(model).mro())
    if is_from_transformers and hasattr(model, "generate"):
        from .decoders import DecoderSignature  # it imports transformers

        return DecoderSignature.of(model.forward)  # type: ignore[no-any-return]
    return (PartSignature if is_part else CallSignature).of(model.forward)  # type: ignore[no-any-return]


@contextlib.contextmanager
def _with_forward(model: nn.Module, forward: Callable[..., Any]) -> Iterator[None]:
    own = vars(model).get("forward")
    vars(model)["forward"] = forward
    try:
        yield
    finally:
        del vars(model)["forward"]
        if own:
            vars(model)["forward"] = own
