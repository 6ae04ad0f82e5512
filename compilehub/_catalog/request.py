"""The checked arguments of a `compile` call."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any

from .. import _pickles
from .._errors import PLUGIN_FAULTS, CompilehubError
from . import registry, selection
from .selection import BackendSpec
from .settings import Settings, Verify, current_settings, read_switch, read_verify


@dataclass(frozen=True)
class Request:
    """The arguments of one `compile` call, with the settings filled in."""

    backend: tuple[BackendSpec, ...] | None = None
    strict: bool = False
    verify: Verify = True
    frozen: bool = False
    mode: str | None = None
    options: Mapping[str, Any] = field(default_factory=dict)
    torch_kwargs: Mapping[str, Any] = field(default_factory=dict)

    def __deepcopy__(self, memo: object) -> "Request":
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return _pickles.reduce("Request", *(getattr(self, field.name) for field in fields(self)))

    def torch_keywords(self) -> dict[str, Any]:
        """The keywords of `torch.compile` that the caller gave, except `backend`."""
        options = {**self.options, **self.torch_kwargs.get("options", {})}
        return {**self.torch_kwargs, "mode": self.mode, "options": options or None}

    def keywords_for(
        self, name: str, backends: dict[str, registry.Backend], settings: Settings, variant: str | None = None
    ) -> dict[str, Any]:
        """The `mode` and `options` keywords for one backend. As in torch, an empty one is left out."""
        manifest = backends[name]._manifest
        variant_table = manifest.variants[variant] if variant else {}
        mode = variant_table.get("mode")
        options = {**manifest.options, **variant_table.get("options", {}), **settings.options.get(name, {})}
        if name == selection.options_recipient(self.backend, backends):
            options.update(self.options)
            if self.mode not in (None, "default"):
                mode = self.mode
        keywords = {"mode": mode, "options": options}
        return {key: value for key, value in keywords.items() if value}


def make_request(
    backend: Any = None, strict: Any = None, verify: Any = None, frozen: Any = False, **torch_kwargs: Any
) -> Request:
    """The request for `compile`'s arguments. A bad one raises."""
    settings = current_settings()
    selection.check_settings(settings)
    mode = torch_kwargs.pop("mode", None)
    options = torch_kwargs.pop("options", None)
    if mode is not None and options is not None:
        raise CompilehubError("Either mode or options can be specified, but both can't be specified at the same time.")
    if not isinstance(options, Mapping | None):
        raise CompilehubError(f"options must be a dict, not {options!r}")
    options = dict(options or {})
    if "guard_filter_fn" in options:  # Dynamo's, not a backend's
        torch_kwargs["options"] = {"guard_filter_fn": options.pop("guard_filter_fn")}
    return Request(
        backend=selection.parse_backends(backend),
        strict=settings.strict if strict is None else read_switch("strict", strict),
        verify=settings.verify if verify is None else read_verify("verify", verify),
        frozen=read_switch("frozen", frozen or False),
        mode=mode,
        options=options,
        torch_kwargs=torch_kwargs,
    )


def check_options(request: Request) -> None:
    """Let each backend that is given a mode or options refuse a typo now, not at the first call."""
    backends = registry.backends()
    settings = current_settings()
    recipients = {selection.options_recipient(request.backend, backends), *settings.options}
    for name in recipients & backends.keys():
        backend = backends[name]
        keywords = request.keywords_for(name, backends, settings)
        if not keywords or backend._manifest.check_options is None or backend._why_absent:
            continue
        try:
            check = backend._resolve(backend._manifest.check_options)
        except PLUGIN_FAULTS:  # reported if the backend's turn comes
            continue
        try:
            check(**keywords)
        except Exception as error:
            raise CompilehubError(f"backend {name!r}: {error}") from error
