"""Writing the saved folder of a tuned model. It uses no pickle and no `eval`.

docs/tune.md describes the format.
"""

import hashlib
import json
import warnings
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
from torch import nn

from .._builds.build import Build
from .._catalog import hardware, registry
from .._catalog.plan import Candidate
from .._errors import PLUGIN_FAULTS, CompilehubError, summarize
from .._util.files import drafting
from . import folder_index, replay, steps
from .served import ServedExport
from .tuned import Tuned


def write(tuned: Tuned, path: Path, metadata: Any, needs_model: str | None) -> None:
    """Save the tuned model's builds. The folder appears whole, or not at all.

    Args:
        needs_model: The code that a call of the model runs around its builds, if any.
    """
    parts = [(part, export) for part in tuned.parts for export in part.exports if export.serving]
    if tuned.learner and tuned.exports:  # a part that has not been called since a change is not tuned again
        parts = [(part, export) for part, export in parts if not export.why_stale()]
    exports = [*((tuned, export) for export in tuned.exports), *parts]
    change = next(filter(None, (export.why_stale() for _, export in exports)), None)
    if change:
        raise CompilehubError(f"the tuned model cannot be saved, as {change}; tune it again")
    if path.exists() or path.is_symlink():
        raise CompilehubError(f"{path} exists already, and save never overwrites; remove it, or choose another path")
    if not exports:
        obstacle = "it has had no call that could be exported; call it first, under torch.no_grad()"
        raise CompilehubError(
            f"'eager' serves it, and no build of it can be saved: {getattr(tuned.refusal, 'reason', obstacle)}"
        )
    metadata = _as_json(tuned.about.get("metadata") if metadata is None else metadata)
    chosen = [_build_to_save(export) for _, export in exports]
    settings = dict(tuned.about.get("settings", {}))
    for owner, export in exports:
        settings.update(export.watcher.settings(owner.name) if export.watcher else {})
    try:
        with drafting(path) as draft:
            draft.mkdir()
            folders = [draft / f"export{number}" for number in range(len(chosen))]
            index = {
                "versions": registry.installed_versions(["compilehub", "torch"]),
                "hardware": {"cpu": hardware.cpu_name(), "capability": torch.backends.cpu.get_cpu_capability()},
                "metadata": metadata,
                "weights": fingerprint(tuned.model) if tuned.model is not None else tuned.about["weights"],
                "settings": settings,
                "refusal": tuned.refusal and tuned.refusal.reason,
                "needs_model": needs_model,
                "convention": tuned.signature.to_json(),
                "exports": list(map(_write_export, exports, chosen, folders)),
            }
            folder_index.write(index, draft)
    except PLUGIN_FAULTS as error:
        remedy = "nothing was written; free some space, or choose another path"
        raise CompilehubError(f"cannot save to {path} ({summarize(error)}); {remedy}") from error


def _as_json(metadata: Any) -> Any:
    try:
        return json.loads(json.dumps(metadata, allow_nan=False))
    except (TypeError, ValueError, RecursionError) as error:
        remedy = "use only dicts, lists, strings, finite numbers, booleans and None"
        raise CompilehubError(f"metadata must be JSON data ({summarize(error)}); {remedy}") from None


def _build_to_save(export: ServedExport) -> tuple[Candidate, Build]:
    """The build that serves, or if that cannot be saved, the fastest that can."""
    serving = export.serving
    obstacle = "the report says why each other candidate failed"
    if serving and serving[1].module:
        obstacle = steps.why_not_saveable(serving[1].module) or ""
        if not obstacle:
            return serving
    with torch.inference_mode(False), torch.no_grad():
        spare = export.build_spare()
    name = export.decision.backend
    if spare is None:
        raise CompilehubError(f"{name!r} serves it, and no build of it can be saved: {obstacle}")
    warnings.warn(f"{name!r} serves it and cannot be saved, so {spare.candidate.backend!r} is", stacklevel=5)
    return spare.candidate, spare.build


def _write_export(owned: tuple[Tuned, ServedExport], chosen: tuple[Candidate, Build], folder: Path) -> dict[str, Any]:
    owner, export = owned
    candidate, build = chosen
    assert build.module
    folder.mkdir()
    decision = asdict(export.decision)
    # An input that eager has refused may hold a bad index, which would end all use of a GPU.
    is_refused = export.replay.get("eager", ()) is None
    outputs = None if is_refused else replay.try_answers(build.run, export.replay["inputs"])
    return {
        **({"part": owner.name, "convention": owner.signature.to_json()} if owner.name else {}),
        "folder": folder.name,
        "backend": candidate.backend,
        "variant": candidate.variant,
        "precision": candidate.precision,
        "versions": registry.installed_versions(registry.backends()[candidate.backend]._manifest.requires),
        "contract": {"key": export.key, "sizes": asdict(export.sizes), **asdict(export.layout)},
        "build": steps.write(build.module, folder),
        "search": {key: decision[key] for key in ("frame", "device", "inputs", "attempts")},
        "replay": {**export.replay, "outputs": outputs},
    }


def fingerprint(model: nn.Module) -> str:
    """A checksum of the model's weights and buffers."""
    digest = hashlib.sha256()
    for name, value in sorted(model.state_dict().items()):
        if isinstance(value, torch.Tensor):
            digest.update(f"{name} {value.dtype} {list(value.shape)}".encode())
            digest.update(steps.bytes_of(value))
    return digest.hexdigest()
