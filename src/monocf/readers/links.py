"""The usual link functions: from a model's sums to its `Scores` for each class."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from monocf.model.graph import Node, Op, apply, reduce_with
from monocf.model.rounding import FLOAT64_ROUNDING, STRICTLY, link_rounding
from monocf.model.scores import Scores


@dataclass(frozen=True)
class Outputs:
    """A model as its reader gives it: one `Scores` for each class, and what a wrapper around it may need."""

    classes: Sequence[Scores]
    decisions: Sequence[Node] = ()  # its decision_function, where it has one
    single: bool = False  # its outputs are float32


def regression(prediction: Node, raw: Node | None = None, single: bool = False) -> Outputs:
    """For a model that gives scores. `raw` is what a link function, if there is one, makes the prediction from."""
    return Outputs([Scores(prediction, prediction, raw or prediction)], single=single)


def log_linked(total: Node, single: bool = False) -> Outputs:
    """For a regressor that predicts exp(total). A tolerance on the total is a relative one on the prediction."""
    return regression(apply(Op.EXP, total.within(link_rounding(single))), total, single)


def binary_scores(logit: Node, desired: int, rounding: float) -> Scores:
    """For a model whose second class has the probability sigmoid(logit)."""
    raw = logit if desired == 1 else -logit
    probability = apply(Op.SIGMOID, raw).within(rounding)
    return Scores(probability, probability - 0.5, raw)


def softmax_scores(logits: Sequence[Node], desired: int, rounding: float) -> Scores:
    differences = [logits[desired] - logit for at, logit in enumerate(logits) if at != desired]
    odds_against = reduce_with(Op.ADD, [apply(Op.EXP, -difference) for difference in differences])
    probability = apply(Op.SIGMOID, -apply(Op.LOG, odds_against)).within(rounding * len(logits) / 2)
    return Scores(
        probability,
        reduce_with(Op.MIN, differences).within(rounding * len(logits)),
        reduce_with(Op.ADD, differences) / len(differences),
    )


def from_logits(logits: Sequence[Node], rounding: float = FLOAT64_ROUNDING) -> list[Scores]:
    """Each class's scores under the usual link: sigmoid for one logit, and softmax for several."""
    if len(logits) == 1:
        return [binary_scores(logits[0], desired, rounding) for desired in (0, 1)]
    return [softmax_scores(logits, desired, rounding) for desired in range(len(logits))]


def one_versus_all(logits: Sequence[Node]) -> list[Scores]:
    """For a model with a sigmoid for each class, whose probabilities need not add up to 1."""
    return highest_wins([apply(Op.SIGMOID, logit).within(FLOAT64_ROUNDING) for logit in logits], logits)


def highest_wins(probabilities: Sequence[Node], raws: Sequence[Node]) -> list[Scores]:
    """For a model that predicts the most probable class, and the first of them in a tie. `raws` are as `Scores.raw`."""
    scores = []
    for desired, (own, raw) in enumerate(zip(probabilities, raws, strict=True)):
        differences = [
            own - other - STRICTLY * (at < desired) for at, other in enumerate(probabilities) if at != desired
        ]
        scores.append(Scores(own, reduce_with(Op.MIN, differences), raw))
    return scores


def ties_to(winner: int, classes: Sequence[Scores]) -> list[Scores]:
    """The scores of two classes, of which `winner` is predicted where both leads are 0."""
    return [replace(x, lead=x.lead + (STRICTLY if at == winner else -STRICTLY)) for at, x in enumerate(classes)]
