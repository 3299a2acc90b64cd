"""`CalibratedClassifierCV`: the mean of one or more models, each with a curve for its scores."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import sklearn

from monocf.arrays import Floats
from monocf.errors import NotExact
from monocf.model.graph import Node, Op, apply, constant, reduce_with, weighted_sum
from monocf.model.rounding import link_rounding
from monocf.model.scores import Scores
from monocf.readers.links import Outputs, from_logits, highest_wins
from monocf.readers.steps.lineage import Lineage
from monocf.readers.steps.probing import StepProbe
from monocf.readers.wrappers import Wrapper

# From 1.10 it calibrates the logits of probabilities. Before, it took decision_function, or else bare probabilities.
_ON_LOGITS = tuple(map(int, sklearn.__version__.split(".")[:2])) >= (1, 10)
# A logit is up to about 36, and is rounded in proportion.
_LOGIT_ROUNDING = 10


class Calibrated(Wrapper):
    delegates_predict = False

    def estimators(self) -> Sequence[Any]:
        return [part.estimator for part in self.native.calibrated_classifiers_]

    def read(self, probe: StepProbe, lineage: Lineage) -> Outputs:
        if any(len(reader.classes) != len(self.classes) for reader in self.inner):
            raise NotExact("one of its calibration folds lacks a class")
        parts = self.native.calibrated_classifiers_
        outputs = [reader.read(probe, lineage) for reader in self.inner]
        # Only temperature scaling keeps the precision of the model inside.
        single = outputs[0].single and parts[0].method == "temperature"
        folds = [_calibrate(part, own) for part, own in zip(parts, outputs, strict=True)]
        probabilities = [_mean(own).within(link_rounding(single)) for own in zip(*folds, strict=True)]
        raws = [_mean([own.classes[at].raw for own in outputs]) for at in range(len(self.classes))]
        classes = highest_wins(probabilities, raws)
        if any(map(_jitters, (curve for part in parts for curve in part.calibrators))):
            if len(parts) == 1 and len(classes) == 2:
                heights = parts[0].calibrators[0].y_thresholds_
                classes = [unsteady(classes[0], 1 - heights), unsteady(classes[1], heights)]
            else:  # a mean or a share of several curves can be flat at any height
                classes = [unsteady(scores, None) for scores in classes]
        return Outputs(classes, single=single)


def _jitters(calibrator: Any) -> bool:
    """SciPy 1.18 interpolates float32, as XGBoost gives it, in a way that does not keep a flat step flat."""
    if not hasattr(calibrator, "X_thresholds_"):
        return False
    x, flat = calibrator.X_thresholds_, np.flatnonzero(np.diff(calibrator.y_thresholds_) == 0)
    trials = np.linspace(x[flat], x[flat + 1], 200, dtype=x.dtype)[1:-1]
    return bool(len(flat) and np.ptp(calibrator.predict(trials.ravel()).reshape(trials.shape), axis=0).any())


def unsteady(scores: Scores, outputs: Floats | None) -> Scores:
    """For a probability whose last bit goes up and down along the flat steps of an isotonic curve."""
    scores = replace(scores, unsteady=None if outputs is None else tuple(outputs.tolist()))
    return replace(scores, lead=scores.near(constant(0.5), scores.lead))


def _calibrate(part: Any, outputs: Outputs) -> list[Node]:
    """One fold's probability for each class."""
    rounding, is_binary = link_rounding(outputs.single), len(outputs.classes) == 2
    scores = _responses(part.method, outputs)
    if part.method == "temperature":
        beta = float(part.calibrators[0].beta_)
        logits = [(score * beta).within(_LOGIT_ROUNDING * rounding * beta) for score in scores]
        return [own.output for own in from_logits(logits, rounding)]
    curves = [_curve(curve, score).within(rounding) for curve, score in zip(part.calibrators, scores, strict=True)]
    if is_binary:
        return [1 - curves[0], curves[0]]
    # Each class's share of the total, in a form that keeps order. Where all are 0, the model itself is asked.
    others = [reduce_with(Op.ADD, [other for other in curves if other is not own]) for own in curves]
    return [apply(Op.SIGMOID, _log(own) - _log(rest)) for own, rest in zip(curves, others, strict=True)]


def _responses(method: str, outputs: Outputs) -> list[Node]:
    """What the calibrators are given: one score for two classes, and otherwise one for each."""
    is_binary, by_temperature = len(outputs.classes) == 2, method == "temperature"
    if outputs.decisions and not _ON_LOGITS:
        if is_binary and len(outputs.decisions) > 1:
            raise NotExact("it calibrates a model that has a score for each of two classes")
        return [outputs.decisions[0] * 2.0] if is_binary and by_temperature else list(outputs.decisions)
    shares = [scores.output for scores in outputs.classes[is_binary:]]
    if method == "isotonic" or not (_ON_LOGITS or by_temperature):
        return shares
    floor = float(np.finfo(np.float32 if outputs.single else np.float64).eps) if _ON_LOGITS else 0.0
    shares = [apply(Op.MIN, apply(Op.MAX, share, floor), 1 - floor) for share in shares]
    spare = 0.0 if _ON_LOGITS else 1e-12
    if by_temperature and not is_binary:
        return [_log(share + spare) for share in shares]
    logits = [_log(share + spare) - _log((1 - share) + spare) for share in shares]
    return [logit.within(_LOGIT_ROUNDING * link_rounding(outputs.single)) for logit in logits]


def _curve(calibrator: Any, score: Node) -> Node:
    if hasattr(calibrator, "a_"):
        return apply(Op.SIGMOID, score * -float(calibrator.a_) - float(calibrator.b_))
    return score.curve(calibrator.X_thresholds_, calibrator.y_thresholds_)


def _log(formula: Node) -> Node:
    return apply(Op.LOG, formula)


def _mean(formulas: Sequence[Node]) -> Node:
    return weighted_sum(formulas) / float(len(formulas))
