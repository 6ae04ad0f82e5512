"""The saved folder of a tuned model, format 1. It is data: reading it uses no pickle and no `eval`.

docs/tune.md describes the format.
"""

import hashlib
import json
import warnings
from dataclasses import asdict
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

import torch
from packaging.requirements import Requirement
from torch import nn

from .._catalog import hardware, registry
from .._catalog.manifest import EAGER
from .._catalog.plan import Candidate
from .._errors import PLUGIN_FAULTS, CompilehubError, summarize
from .._records.evaluation import Evaluation
from .._records.log import DecisionLog
from .._records.report import Attempt, Decision
from .._util.device import as_device
from .._util.files import decode, drafting, read_bytes
from . import replay, trees
from .convention import Convention
from .sizes import Sizes
from .tuned import Contract, ExportRoute, Tuned

FORMAT = 1
_INDEX, _LIMIT = "compilehub.json", 64 << 20
_DAMAGE = (ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RecursionError)
_REMEDY = "copy the folder again, or tune and save the model anew"


class _Loaded(NamedTuple):
    run: Any


def write(tuned: Tuned, path: Path) -> None:
    """Save the routes that have a build. The folder appears whole, or not at all."""
    if tuned.watcher and (change := tuned.watcher.why_stale()):
        raise CompilehubError(f"the tuned model cannot be saved, as {change}; tune it again")
    builds = [(route, route.serving or route.spare) for route in tuned.routes if route.contract.key]
    for route, chosen in builds or [(tuned.routes[0], None)]:
        backend = chosen and registry.backends().get(chosen.candidate.backend)
        if not (chosen and backend and hasattr(chosen.build.run, "save") and "load" in backend._manifest.export):
            remedy = "the report says why a build failed, and a backend's [export] needs a load function"
            raise CompilehubError(f"{route.decision.backend!r} serves it, and no build of it can be saved; {remedy}")
        if not route.serving:
            warnings.warn(f"eager was the fastest, so the next one is saved: {backend.name!r}", stacklevel=3)
    if path.exists() or path.is_symlink():
        raise CompilehubError(f"{path} exists already, and save never overwrites; remove it, or choose another path")
    try:
        with drafting(path) as draft:
            draft.mkdir()
            exports = [_write_export(route, chosen, draft / f"export{i}") for i, (route, chosen) in enumerate(builds)]
            files = sorted(file for file in draft.rglob("*") if file.is_file())
            index = {
                "format": FORMAT,
                "versions": {name: registry.installed_version(name) for name in ("compilehub", "torch")},
                "hardware": {"cpu": hardware.cpu_name(), "capability": torch.backends.cpu.get_cpu_capability()},
                "weights": tuned.fingerprint or _fingerprint(tuned.model),
                "convention": vars(tuned.convention),
                "exports": exports,
                "checksums": {file.relative_to(draft).as_posix(): _checksum(file) for file in files},
            }
            (draft / _INDEX).write_text(json.dumps(index), encoding="utf-8")
    except PLUGIN_FAULTS as error:
        remedy = "nothing was written; free some space, or choose another path"
        raise CompilehubError(f"cannot save to {path} ({summarize(error)}); {remedy}") from error


def _write_export(route: ExportRoute, chosen: Any, folder: Path) -> dict[str, Any]:
    folder.mkdir()
    chosen.build.run.save(folder)
    requires = registry.backends()[chosen.candidate.backend]._manifest.requires
    return {
        "folder": folder.name,
        **{key: getattr(chosen.candidate, key) for key in ("backend", "variant", "precision")},
        "versions": {name: registry.installed_version(name) for name in (Requirement(line).name for line in requires)},
        "contract": asdict(getattr(chosen.build, "contract", route.contract)),
        "search": {key: asdict(route.decision)[key] for key in ("frame", "device", "inputs", "attempts")},
        "replay": {**route.replay, "outputs": replay.try_answers(chosen.build.run, route.replay["inputs"])},
    }


def read(path: Path, model: nn.Module | None, strict: bool) -> Tuned:
    """The tuned model in a folder."""
    try:
        index = json.loads(decode(read_bytes(path / _INDEX, _LIMIT), path / _INDEX))
        if (found := index["format"]) != FORMAT:
            raise CompilehubError(
                f"{path} has format {found!r}, and this compilehub reads {FORMAT}: upgrade compilehub"
            )
        for name, checksum in index["checksums"].items():
            if _checksum(_inside(path, name)) != checksum:
                raise ValueError(f"{name} does not have its checksum")
        if model is not None and _fingerprint(model) != index["weights"]:
            remedy = "load the weights that it was tuned with, or tune this model"
            raise CompilehubError(f"the model has other weights than the one saved in {path}; {remedy}")
        log, convention = DecisionLog(strict), _convention(index["convention"])
        routes = [_read_export(path, export, log, model is not None) for export in index["exports"]]
        if not routes:
            raise ValueError("it has no export")
    except OSError as error:
        problem = f"{error.strerror}: {error.filename}"
        raise CompilehubError(f"{path} is no whole saved folder ({problem}); check the path, or {_REMEDY}") from None
    except _DAMAGE as error:
        raise CompilehubError(f"{path} is damaged ({summarize(error, 150)}); {_REMEDY}") from None
    packages = {type(part).__module__.partition(".")[0] for part in model.modules()} if model is not None else set()
    find = trees.finder(packages)
    for route in routes:
        if model is not None and (difference := replay.why_other_model(model, convention, route.replay, find)):
            remedy = "restore its code, settings and hooks, or tune it again"
            raise CompilehubError(f"the model is not the one saved in {path}: {difference}; {remedy}")
    tuned = Tuned(model, convention, routes, log, find)
    tuned.fingerprint = index["weights"]
    return tuned


def _read_export(path: Path, export: Any, log: DecisionLog, has_model: bool) -> ExportRoute:
    fields = {key: trees.as_tuples(value) for key, value in export["contract"].items()}
    sizes = Sizes(**{key: trees.as_tuples(value) for key, value in fields["sizes"].items()})
    contract, recipes = Contract(**{**fields, "sizes": sizes}), export["replay"]["inputs"]
    if not sizes.admit([recipe["shape"] for recipe in recipes]):
        raise ValueError("its conditions do not hold for its own input")
    candidate = Candidate(export["backend"], export["variant"], role="named", precision=export["precision"])
    search, folder = export["search"], _inside(path, export["folder"])
    for file in folder.rglob("*"):
        _inside(path, str(file.relative_to(path)))
    attempts = [Attempt(**attempt) for attempt in search["attempts"]]
    own = next(a for a in reversed(attempts) if (a.backend, a.precision) == (candidate.backend, candidate.precision))
    decision = Decision(search["frame"], search["device"], inputs=list(search["inputs"]))
    decision.attempts = [attempt for attempt in attempts if attempt is not own and attempt.code != "served"]

    result = _open_build(candidate, folder, export, decision.device)
    if not result.build and not has_model:
        raise CompilehubError(f"{path} cannot be served here: {result} Or pass the model to load()") from result.cause
    if not result.build and log.strict:
        log.raise_strict(decision.frame, result)
    served = Attempt(candidate.backend, "served", result.reason, own.seconds, "served", own.precision, own.metric_value)
    if result.build:
        decision.backend, decision.verified, decision.pieces = candidate.backend, not candidate.precision, 1
        decision.check = "full" if decision.verified else "none"
    eager = Attempt(EAGER, "served", "the plain model runs", code="served")
    decision.attempts += [served] if result.build else [result.as_attempt(), eager]
    log.record(decision)
    log.warn(decision, [] if result.build else [result], "the plain model")
    return ExportRoute(contract, decision, result if result.build else None, replay=export["replay"])


def _open_build(candidate: Candidate, folder: Path, export: Any, device: str) -> Evaluation:
    """Load one build into its runtime, and replay the stored input."""
    backend = registry.backends().get(candidate.backend)
    if backend is None or "load" not in backend._manifest.export:
        return Evaluation(candidate, "not_installed", "no installed backend of that name can load it; install it")
    if reason := backend.why_unusable(as_device(device)):
        return Evaluation(candidate, "not_installed" if backend._why_absent else "unusable", reason)
    try:
        run, stored = backend._resolve(backend._manifest.export["load"])(folder), export["replay"]["outputs"]
        got = stored and replay.answers(run, export["replay"]["inputs"])
        if difference := got and replay.why_different(got, stored, not candidate.precision):
            return Evaluation(candidate, "wrong", f"{difference}; tune the model on this machine")
    except PLUGIN_FAULTS as error:
        return Evaluation(candidate, "build_failed", f"{summarize(error)}; tune the model on this machine", cause=error)
    return Evaluation(
        candidate, "served", "it was loaded" + ", and its replay agrees" * bool(stored), build=_Loaded(run)
    )


def _convention(stored: dict[str, Any]) -> Convention:
    convention = Convention(stored["positional"], stored["unset"])
    if stored.get("layouts"):  # a decoder's, whose caches are transformers' own
        from .decoders import DecoderConvention

        convention = DecoderConvention(stored["positional"], stored["unset"])
        convention.cache_name = str(stored["cache_name"])
        convention.layouts = [(int(heads), int(width), str(kind)) for heads, width, kind in stored["layouts"]]
    return convention


def _inside(folder: Path, name: str) -> Path:
    path = folder / name
    if PurePosixPath(name).is_absolute() or not path.resolve().is_relative_to(folder.resolve()):
        raise ValueError(f"{name!r} leads outside the folder")
    return path


def _checksum(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()


def _fingerprint(model: Any) -> str:
    """A checksum of the model's weights and buffers."""
    digest = hashlib.sha256()
    for name, value in sorted(model.state_dict().items()):
        if isinstance(value, torch.Tensor):
            digest.update(f"{name} {value.dtype} {list(value.shape)}".encode())
            digest.update(value.detach().to("cpu", copy=True).contiguous().view(-1).view(torch.uint8).numpy().data)
    return digest.hexdigest()
