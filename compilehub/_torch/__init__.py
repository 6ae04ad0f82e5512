"""Every private torch name and version check of the core, as `_torch.name`.

A name is looked up on first use, in each of `_PARTS` in turn. From `wrappers` on, that imports Dynamo, which is slow
and can raise: `dynamo_fault()` says whether it is safe. A new private name needs a row in `private_names`.
"""

import importlib
from typing import TYPE_CHECKING

_PARTS = (
    "modes",
    "eager_stance",
    "unwinding",
    "modules",
    "hooked_calls",
    "dicts",
    "dispatch",
    "storage",
    "write_hooks",
    "selftest",
    "wrappers",
    "frames",
    "graphs",
    "builds",
    "backwards",
    "lowering",
    "exports",
)

if TYPE_CHECKING:
    from .backwards import *  # noqa: F403
    from .builds import *  # noqa: F403
    from .dicts import *  # noqa: F403
    from .dispatch import *  # noqa: F403
    from .eager_stance import *  # noqa: F403
    from .exports import *  # noqa: F403
    from .frames import *  # noqa: F403
    from .graphs import *  # noqa: F403
    from .hooked_calls import *  # noqa: F403
    from .lowering import *  # noqa: F403
    from .modes import *  # noqa: F403
    from .modules import *  # noqa: F403
    from .selftest import *  # noqa: F403
    from .storage import *  # noqa: F403
    from .unwinding import *  # noqa: F403
    from .wrappers import *  # noqa: F403
    from .write_hooks import *  # noqa: F403
else:

    def __getattr__(name: str) -> object:
        if name.startswith("__"):  # as from `inspect`, which must not cause Dynamo to be imported
            raise AttributeError(name)
        for part in _PARTS:
            members = vars(importlib.import_module(f"{__name__}.{part}"))
            if name in members:
                return globals().setdefault(name, members[name])
        raise AttributeError(name)
