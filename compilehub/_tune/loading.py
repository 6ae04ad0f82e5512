"""Opening a saved folder: the third front end, whose builds exist already. It imports neither Dynamo nor a compiler."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from torch import nn

from .._builds.build import Build
from .._catalog.manifest import EAGER
from .._catalog.plan import Candidate
from .._catalog.registry import defaults
from .._catalog.request import Request
from .._errors import CompilehubError
from .._graphs.graph import Graph
from .._graphs.sizes import Sizes, as_tuples
from .._records.evaluation import Evaluation
from .._records.log import DecisionLog
from .._serve.checks import Samplers
from .._serve.lifecycle import CurrentCandidate, State
from .._serve.server import Server
from .._util.device import Device
from .._verify.verdict import Verdict
from . import folder_index, replay, trees
from .arguments import ANY_MAPPING
from .checked_sizes import CheckedSizes
from .flat_call import FlatCall, ResultLayout, graph_of
from .folder import fingerprint
from .folder_devices import on_device
from .reads import Instructions
from .ready import ReadyBuilder
from .served import ServedExport
from .signature import CallSignature
from .stored_build import StoredBuild
from .tuned import Tuned
from .watcher import ModelWatcher

Stored = Mapping[str, Any]  # one export's entry in the index
_ABOUT = ("metadata", "versions", "weights", "settings")


def read(path: Path, model: nn.Module | None, request: Request, device: Device | None) -> Tuned:
    """The tuned model in a folder. It owns its bytes, so nothing that becomes of the folder changes it."""
    builders: dict[str, list[FolderBuilder]] = {"": []}  # by the name of their part
    with folder_index.reading(path):
        index = folder_index.read(path)
        about: dict[str, Any] = {key: index[key] for key in _ABOUT if key in index}
        signatures = {"": _signature(index["convention"])}
        for stored in index["exports"]:
            about["versions"] = {**about["versions"], **stored["versions"]}
            name = stored.get("part", "")
            if name:
                signatures[name] = _signature(stored["convention"])
            if model is not None or not name:
                builder = FolderBuilder(path, index, *on_device(stored, device), request, is_bare=model is None)
                builders.setdefault(name, []).append(builder)
    if model is None and not builders[""]:
        raise CompilehubError(f"{path} holds only parts of a model, and not its whole call; pass the model to load()")
    if model is None and index.get("needs_model"):
        remedy = "pass the model to load(), or save a model that does all its work in forward"
        raise CompilehubError(f"{path} does not hold {index['needs_model']}; {remedy}")
    if model is not None and fingerprint(model) != about["weights"]:
        remedy = "load the weights that it was tuned with, or tune this model"
        raise CompilehubError(f"the model has other weights than the one saved in {path}; {remedy}")

    packages: set[str] = set()
    if model is not None:
        packages.update(type(part).__module__.partition(".")[0] for part in model.modules())
        packages.update(defaults()["export_aware_packages"])
    find = trees.finder(packages)
    whole = Tuned(model, signatures[""], [], DecisionLog(request.strict or model is None), find)
    whole.about = about
    samplers = Samplers()
    for name, own in builders.items():
        tuned = whole
        if name and model is not None:
            tuned = whole.part_for(model.get_submodule(name), name, signatures[name])
        watcher = _watch_same_model(path, tuned, about, own, find) if model is not None else None
        try:
            tuned.use([builder.serve(whole.log, samplers, watcher) for builder in own])
        except CompilehubError as error:
            if model is not None or error._fallback is None:
                raise
            problem = f"{path} cannot be served here: {error._fallback} Or pass the model to load()"
            raise CompilehubError(problem) from error.__cause__
    if index.get("refusal") and model is not None:
        whole.refuse(str(index["refusal"]), is_fallback=False)
    return whole


def _watch_same_model(
    path: Path, tuned: Tuned, about: Stored, builders: list["FolderBuilder"], find: trees.Find
) -> ModelWatcher:
    """A watcher of the module, if that is the one that was saved. Each builder is given it to compare with."""
    assert tuned.model is not None
    watcher = ModelWatcher(tuned.model, is_part=bool(tuned.name))
    differences = []
    replayed = []
    for builder in builders:
        template = builder.replay.get("arguments")
        flat = FlatCall(tuned.model, tuned.signature, template, builder.layout, find) if template else None
        if flat and not flat.can_make_arguments:
            problem = f"{path} was tuned with a function or a class as an argument, which a folder cannot hold"
            raise CompilehubError(f"{problem}; load it without the model, or make that an attribute of the model")
        builder.graph = builder.graph_with(flat)
        if flat and builder.replay.get("eager"):
            differences.append(replay.why_other_model(flat, builder.replay, watcher, builder.branches))
            replayed.append((flat, builder))
        else:  # the model cannot be run, to see what it reads
            watcher.add_everything()
    differences.append(watcher.why_other_settings(about.get("settings", {}), tuned.name))
    if not any(differences):  # last, since it cannot name the cause
        differences = [replay.why_other_operations(flat, builder.replay) for flat, builder in replayed]
    difference = next(filter(None, differences), None)
    if difference:
        remedy = "restore its code, settings and hooks, or tune it again"
        raise CompilehubError(f"the model is not the one saved in {path}: {difference}; {remedy}")
    for flat, builder in replayed:
        builder.why_outdated = replay.why_other_libraries(flat, builder.replay)
    return watcher


class FolderBuilder(ReadyBuilder):
    """One export of a folder, with a private copy of its files."""

    def __init__(
        self, path: Path, index: Stored, stored: Stored, device: Device, request: Request, is_bare: bool
    ) -> None:
        contract = {key: as_tuples(value) for key, value in stored["contract"].items()}
        self._stored = stored
        self._device = device
        self._is_bare = is_bare
        self.branches: Instructions = set()  # those that the model takes for the made-up call
        self.why_outdated: str | None = None  # for the model that it is loaded with
        self._key = contract["key"]
        self._sizes = Sizes.from_json(contract["sizes"])
        optional = {key: contract[key] for key in ("properties", "default_dtype", "tf32") if key in contract}
        self.layout = ResultLayout(contract["returned"], contract["refills"], contract["writes"], **optional)
        self.replay = {key: value for key, value in stored["replay"].items() if key != "outputs"}
        if "arguments" in self.replay:
            self.replay["arguments"] = as_tuples(self.replay["arguments"])
        shapes = [recipe["shape"] for recipe in self.replay["inputs"]]
        if index["format"] == 1:
            self._sizes = _sizes_of_format_1(self._sizes, shapes)
            self.layout = replace(self.layout, properties=(ANY_MAPPING,))
        if not self._sizes.admit(shapes):
            raise ValueError("its conditions do not hold for its own input")

        candidate = Candidate(stored["backend"], stored["variant"], role="named", precision=stored["precision"])
        super().__init__(self.graph_with(None), request, candidate, self._open)
        self._history, self._own = _history_of(stored["search"]["attempts"], candidate)
        graph = stored["build"] if index["format"] > 1 else self._steps_of_format_1()
        self._build: StoredBuild | None = StoredBuild(path, index, stored["folder"], graph)

    def graph_with(self, flat: FlatCall | None) -> Graph:
        search = self._stored["search"]
        return graph_of(flat, len(self._sizes.shapes), search["frame"], search["inputs"], self._device)

    def serve(self, log: DecisionLog, samplers: Samplers, watcher: ModelWatcher | None) -> ServedExport:
        """Load the build into its runtime. If that fails, or it computes otherwise here, eager is next."""
        loaded = Evaluation(self._own.candidate, "served", "it was loaded", seconds=self._own.seconds)
        history = tuple(self._history)
        state = State(self.plan.candidates, log.strict, current=CurrentCandidate(winner=loaded), history=history)
        server = Server(self, log, samplers, replace(state, fallbacks=history, warned_count=len(history)))
        server.settle(self._judge)
        self._build = None
        export = ServedExport(self._key, self._sizes, self.layout, server, watcher, self.replay)
        if watcher and watcher.may_read_sizes():
            export.checked_sizes = CheckedSizes(self.branches)
        return export

    def why_skipped(self, candidate: Candidate) -> Evaluation | None:
        if candidate.backend == EAGER:
            return None
        if self.why_outdated:
            return Evaluation(candidate, "unusable", self.why_outdated)
        why = folder_index.why_unloadable(candidate.backend, self.graph.device)
        return Evaluation(candidate, *why) if why else None

    def _open(self) -> Build:
        assert self._build
        return self._build.open(self.backends[self._stored["backend"]], self._device, self._is_bare)

    def _judge(self, candidate: Candidate, build: Build) -> Verdict:
        if candidate.backend == EAGER:
            return Verdict("the plain model runs")
        verdict = replay.judge(build.run, self._stored["replay"], is_exact=not candidate.precision)
        return replace(verdict, metric_value=self._own.metric_value)

    def _steps_of_format_1(self) -> Stored:
        """The steps that release 0.2 took around the one piece that such a folder has."""
        backend = self.backends.get(self._stored["backend"])
        largest = backend and backend._manifest.values.largest_integer
        recipes = self.replay["inputs"]
        made: list[Any] = [{"input": ""} for _ in recipes]

        def add(target: Mapping[str, Any], *args: Any) -> Any:
            made.append({**target, "args": list(args), "kwargs": {"keywords": {}}})
            return {"step": len(made) - 1}

        inputs = [{"step": number} for number in range(len(recipes))]
        for given, recipe in zip(inputs, recipes, strict=True):
            if largest and recipe["dtype"].startswith("int"):
                add({"function": "require_between"}, given, -largest, largest)
        count = self.layout.count_outputs(len(inputs))
        results = add({"function": "without_alarm"}, add({"piece": ".", "count": None, "sizes": None}, *inputs), count)
        outputs = [add({"function": "getitem"}, results, number) for number in range(count)]
        for slot, order in self._stored["contract"]["orders"]:
            outputs[slot - len(inputs)] = add({"function": "with_order"}, outputs[slot - len(inputs)], order)
        return {"steps": made, "outputs": outputs}


def _sizes_of_format_1(sizes: Sizes, traced: Any) -> Sizes:
    """Migrate the sizes of format 1, which has a 2 in `small` for each size that was tried as it was traced."""
    free = sizes.sizes_in(traced)
    small = [tuple(size if size < 2 else was for size, was in zip(tried, free, strict=True)) for tried in sizes.small]
    return replace(sizes, small=tuple(small))


def _history_of(attempts: list[Stored], saved: Candidate) -> tuple[list[Evaluation], Evaluation]:
    """How the other candidates fared when the model was tuned, and how the saved one did."""
    evaluations = []
    for attempt in attempts:
        candidate = Candidate(attempt["backend"], role="optional", precision=attempt["precision"])
        figures = {key: attempt[key] for key in ("seconds", "metric_value")}
        evaluations.append(Evaluation(candidate, attempt["code"], attempt["reason"], **figures))
    alike = [e for e in evaluations if (e.candidate.backend, e.candidate.precision) == (saved.backend, saved.precision)]
    own = alike[-1] if alike else Evaluation(saved, "served", "")
    return [each for each in evaluations if each is not own and each.outcome != "served"], own


def _signature(stored: Stored) -> CallSignature:
    if stored.get("layouts"):  # a decoder's, whose caches are transformers' own
        from .decoders import DecoderSignature, WholeCacheSignature

        kind = DecoderSignature if stored.get("buffers") else WholeCacheSignature
        return kind.from_json(stored)  # type: ignore[no-any-return]
    return CallSignature.from_json(stored)  # type: ignore[no-any-return]
