"""Building a candidate and judging the build: the one path for a first build, a rebuild, a search and an audit."""

from collections.abc import Callable

from .._catalog.manifest import EAGER
from .._catalog.plan import Candidate
from .._errors import PLUGIN_FAULTS, summarize
from .._records.evaluation import Evaluation
from .._split.split import NoOperators
from .._verify.compare import Verdict
from .._verify.trial import Trial
from .blame import Culprit, blame, device_lacks
from .builder import Build


def evaluate(candidate: Candidate, make: Callable[[], Build], trial: Trial | None) -> Evaluation:
    """Call `make` for a build of `candidate`, and judge it on `trial`'s call, if there is one.

    The code "untried" means that eager raises on this call, so that nobody can be judged by it. An exception that is
    nobody's fault, such as a lack of memory, comes out.
    """
    build = None
    try:
        build = make()
        verdict = _judge(candidate, build, trial)
    except NoOperators as reason:
        return Evaluation(candidate, "no_operators", str(reason))
    except PLUGIN_FAULTS as error:
        culprit = blame(error, candidate, trial)
        if culprit is Culprit.NOBODY:
            raise
        if culprit is Culprit.CANDIDATE:
            # A full disk or a broken compiler can look like any error. Only "not implemented" says that it will last.
            code, lasting = "run_failed" if build else "build_failed", isinstance(error, NotImplementedError)
            return Evaluation(candidate, code, summarize(error), lasting=lasting, cause=error)
        verdict = None
    if verdict is None:
        return Evaluation(candidate, "untried", "eager raises on this call", lasting=False, build=build)
    if verdict.wrong:
        return Evaluation(candidate, "wrong", verdict.reason, error_size=verdict.error_size)
    build = build and build.with_output_orders(verdict.output_orders)
    return Evaluation(candidate, "served", verdict.reason, verdict.verified, lasting=verdict.lasting, build=build)


def _judge(candidate: Candidate, build: Build, trial: Trial | None) -> Verdict | None:
    if candidate.backend == EAGER:
        if trial and (error := trial.eager.error or trial.eager.backward_error) and device_lacks(trial):
            raise error
        return Verdict("the graph runs as it is")
    if trial is None or build.no_trial:
        return Verdict(build.no_trial or "it built; there was no trial")
    return None if trial.eager.error and not device_lacks(trial) else trial.check(build.run)
