"""Building a candidate and judging the build: the one path for a first build, a rebuild, a race and a saved folder."""

from collections.abc import Callable
from dataclasses import replace

from .._catalog.manifest import EAGER
from .._catalog.plan import Candidate
from .._errors import PLUGIN_FAULTS, summarize
from .._lower.split import NoOperators
from .._records.evaluation import Evaluation
from .._verify.trial import Trial
from .._verify.verdict import Verdict
from .blame import Culprit, blame, device_lacks, trial_on_cpu
from .build import Build

Judge = Callable[[Candidate, Build], Verdict]


def evaluate(candidate: Candidate, make: Callable[[], Build], check: Trial | Judge | None) -> Evaluation:
    """Call `make` for a build of `candidate`, and judge it: on a trial's call, or by a function that knows others.

    The code "untried" means that eager raises on this call, so that nobody can be judged by it. An exception that is
    nobody's fault, such as a lack of memory, comes out.
    """
    trial = check if isinstance(check, Trial) else None
    build = None
    try:
        build = make()
        verdict = check(candidate, build) if callable(check) else _judge(candidate, build, trial)
    except NoOperators as reason:
        return Evaluation(candidate, "no_operators", str(reason))
    except PLUGIN_FAULTS as error:
        culprit = blame(error, candidate, trial)
        if culprit is Culprit.NOBODY:
            raise
        if culprit is Culprit.CANDIDATE:
            code = "run_failed" if build else "build_failed"
            # A full disk or a broken compiler can look like any error. Only "not implemented" says that it will last.
            lasting = isinstance(error, NotImplementedError)
            return Evaluation(candidate, code, summarize(error), lasting=lasting, cause=error)
        verdict = None
    if verdict is None:
        return Evaluation(candidate, "untried", "eager raises on this call", lasting=False, build=build)
    assert build
    return evaluation_of(candidate, build, verdict)


def evaluation_of(candidate: Candidate, build: Build, verdict: Verdict) -> Evaluation:
    """What a verdict means for a candidate. A build that it says nothing of still has a check to come."""
    result = Evaluation(
        candidate, verdict.code, verdict.reason, lasting=verdict.lasting, metric_value=verdict.metric_value
    )
    if verdict.rejects:
        return result
    build = replace(build.with_output_orders(verdict.output_orders), pending=None)
    if verdict.check == "none" and not (candidate.is_last_resort or candidate.precision):
        build = replace(build, pending="trial" if verdict.declined else "audit")
    return replace(result, check=verdict.check, build=build)


def _judge(candidate: Candidate, build: Build, trial: Trial | None) -> Verdict | None:
    if candidate.backend == EAGER:
        if trial and trial.eager.failure and device_lacks(trial):
            raise trial.eager.failure
        return Verdict("the graph runs as it is")
    if trial is None or build.no_trial:
        return Verdict(build.no_trial or "it built; there was no trial")
    if trial.eager.error is None:
        return trial.check(build.run)
    return trial.check(build.run, trial_on_cpu(trial)) if device_lacks(trial) else None
