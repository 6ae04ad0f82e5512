"""Every private torch name and version check of the core, as `_torch.name`.

A name is looked up on first use. Past `modes`, `modules` and `dispatch`, that imports Dynamo, which is slow and can
raise.
"""

import importlib
from typing import TYPE_CHECKING

_PARTS = ("modes", "modules", "dispatch", "wrappers", "frames", "graphs", "builds", "lowering", "exports")

if TYPE_CHECKING:
    from .builds import *  # noqa: F403
    from .dispatch import *  # noqa: F403
    from .exports import *  # noqa: F403
    from .frames import *  # noqa: F403
    from .graphs import *  # noqa: F403
    from .lowering import *  # noqa: F403
    from .modes import *  # noqa: F403
    from .modules import *  # noqa: F403
    from .wrappers import *  # noqa: F403
else:

    def __getattr__(name: str) -> object:
        for part in () if name.startswith("__") else _PARTS:
            if name in (found := vars(importlib.import_module(f"{__name__}.{part}"))):
                return globals().setdefault(name, found[name])
        raise AttributeError(name)
