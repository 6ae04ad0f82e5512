"""Thirty backends with one fault each. The faults are model-written, without sight of the conformance suite.

`MANIFESTS` maps a name to the dict that `compilehub.register` takes. `WITNESSES` maps it to a function that returns
`(function, args)`, a small program that shows the fault. One call shows it, under `torch.no_grad()` for an `[export]`
backend, unless the witness's docstring says otherwise.
"""

from collections.abc import Callable

if __package__:
    from . import blind_compilers, blind_exporters
else:
    import blind_compilers
    import blind_exporters

MANIFESTS: dict[str, dict] = blind_compilers.MANIFESTS | blind_exporters.MANIFESTS
WITNESSES: dict[str, Callable[[], tuple]] = blind_compilers.WITNESSES | blind_exporters.WITNESSES
