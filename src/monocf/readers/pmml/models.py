"""What every model has: inputs, a target and outputs. And `MiningModel`, which joins several."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial

from monocf.model.graph import Node, Op, apply, constant, reduce_with
from monocf.model.rounding import STRICTLY
from monocf.model.scores import Scores
from monocf.readers.links import highest_wins
from monocf.readers.pmml.elements import MODELS, Element
from monocf.readers.pmml.inputs import is_active, listed, treated
from monocf.readers.pmml.predicates import TRUE, Table, Test, first_true, flag, predicate_of
from monocf.readers.pmml.prediction import Prediction, added, class_key, position_of
from monocf.readers.pmml.regression import general_regression_model, regression_model
from monocf.readers.pmml.scopes import Scope
from monocf.readers.pmml.trees import scorecard, tree_model
from monocf.readers.pmml.values import Value, cast

_FOR_NUMBERS = ("sum", "weightedSum", "average", "weightedAverage")
_FOR_CLASSES = ("majorityVote", "weightedMajorityVote", "average", "weightedAverage")
_TREATMENTS = ["invalidValueTreatment", "invalidValueReplacement", "outliers", "lowValue", "highValue"]
_TREATMENTS += ["missingValueTreatment", "missingValueReplacement"]


@dataclass(frozen=True)
class Model:
    element: Element
    scope: Scope  # with its outputs
    classes: Sequence[str]  # none for a regression
    prediction: Prediction


def data_fields(root: Element) -> dict[str, Element]:
    return {field["name"]: field for field in root.one("DataDictionary").all("DataField")}


def target_of(model: Element, root: Element) -> Element | None:
    targets = [x for x in model.one("MiningSchema").children if x.get("usageType") in ("target", "predicted")]
    if len(targets) > 1:
        raise model.unread(f"{len(targets)} targets")
    return data_fields(root).get(targets[0]["name"]) if targets else None


def classes_of(model: Element, root: Element, inherited: Sequence[str] = ()) -> Sequence[str]:
    """In the file's order, in which the first wins a tie."""
    if model.choice("functionName", ("classification", "regression")) == "regression":
        return ()
    if inherited:
        return inherited
    target = target_of(model, root)
    found = [] if target is None else listed(target)
    if not found:
        attributes = {"Node": "score", "ScoreDistribution": "value", "TargetValue": "value"}
        attributes |= {"RegressionTable": "targetCategory", "PCell": "targetCategory"}
        attributes |= {"GeneralRegressionModel": "targetReferenceCategory"}
        waiting = [model]
        for element in waiting:
            waiting += [child for child in element.children if child.get("functionName") != "regression"]
            found += [text] if (text := element.get(attributes.get(element.tag, ""))) is not None else []
    classes = list({class_key(text): text for text in found}.values())
    if len(classes) < 2:
        raise model.fault(f"names the classes {classes}, where two or more are expected")
    return classes


def outputs_of(model: Element) -> list[Element]:
    """Its output fields. A chain also has those of its last model."""
    chains = [x for x in model.all("Segmentation") if x.get("multipleModelMethod") == "modelChain" and x.children]
    inherited = [output for chain in chains for output in outputs_of(chain.children[-1].one(*MODELS))]
    return list({output["name"]: output for output in (*inherited, *model.within("Output"))}.values())


def read_model(element: Element, parent: Scope, inherited: Sequence[str] = (), is_top: bool = False) -> Model:
    if element.get("isScorable") == "false":
        raise element.fault("says that it is not for scoring")
    shared = parent.shared
    scope, voids = Scope(shared, None if is_top else parent), []
    for field in filter(is_active, element.one("MiningSchema").children):
        value = parent.field(field, "name")
        if (key := (value, *map(field.get, _TREATMENTS))) not in shared.treated:
            shared.treated[key] = treated(value, field)
        scope.values[field["name"]], own_voids = shared.treated[key]
        voids += own_voids
    if is_top:
        scope.derive([x for x in shared.root.within("TransformationDictionary") if x.tag == "DerivedField"])
    scope.derive(element.within("LocalTransformations"))
    classes = classes_of(element, shared.root, inherited)
    prediction = _READERS[element.tag](element, scope, classes)
    for target in element.within("Targets") if not classes else ():
        prediction = _rescaled(prediction, target)
    model = Model(element, Scope(shared, scope), classes, replace(prediction, voids=(*voids, *prediction.voids)))
    for output in element.within("Output"):
        model.scope.recipes[output["name"]] = partial(_output, model, output)
    return model


def _rescaled(prediction: Prediction, target: Element) -> Prediction:
    scores = prediction.scores(0)
    value, factor = scores.output, target.number("rescaleFactor", 1.0)
    for name, op in (("min", Op.MAX), ("max", Op.MIN)):
        value = value if target.get(name) is None else apply(op, value, target.number(name))
    value = value * factor + target.number("rescaleConstant", 0.0)
    if target.get("castInteger") is not None:
        way = target.choice("castInteger", ("round", "ceiling", "floor"))
        value = (
            -apply(Op.FLOOR, -value) if way == "ceiling" else apply(Op.FLOOR, value + (0.5 if way == "round" else 0))
        )
    return Prediction.number(value, prediction.voids, scores.raw * factor)


def _votes(prediction: Prediction, at: int) -> Node:
    return prediction.votes(at) if prediction.votes else apply(Op.AT_MOST, 0, prediction.scores(at).lead)


def predicted(model: Model) -> Value:
    if not model.classes:
        return Value(model.prediction.scores(0).output)
    places = range(len(model.classes))
    return Value(added([_votes(model.prediction, at) for at in places], places), tuple(model.classes))


def _output(model: Model, field: Element) -> Value:
    prediction, classes = model.prediction, model.classes
    features = ("predictedValue", "transformedValue", "decision", *(["probability"] if classes else []))
    feature = field.choice("feature", features, "predictedValue")
    if field.get("segmentId") is not None or field.number("rank", 1.0) != 1:
        raise field.unread("a segmentId or a rank")
    if feature in ("transformedValue", "decision"):
        return model.scope.derived(field)
    if feature == "predictedValue":
        value = predicted(model)
    elif field.get("value") is None:
        value = Value(reduce_with(Op.MAX, [prediction.scores(at).output for at in range(len(classes))]))
    else:
        value = Value(prediction.scores(position_of(field, "value", classes)).output)
    return cast(value, field.get("dataType"), field)


def _mining_model(model: Element, scope: Scope, classes: Sequence[str]) -> Prediction:
    segmentation = model.one("Segmentation")
    methods = ("modelChain", "selectFirst", *(_FOR_CLASSES if classes else _FOR_NUMBERS))
    if (method := segmentation.get("multipleModelMethod") or "").removeprefix("x-") not in methods:
        raise segmentation.unread(f"multipleModelMethod={method!r}", methods)
    if not segmentation.children:
        raise segmentation.fault("is empty")
    if method == "modelChain":
        return _chained(segmentation, scope, classes)
    errors: dict[Node, None] = {}
    tests = [predicate_of(segment, scope, errors) for segment in segmentation.children]
    members = [_member(segment, scope, classes).prediction for segment in segmentation.children]
    if method == "selectFirst":
        prediction = _first(first_true(tests, len(tests)), members)
    else:
        prediction = _pooled(segmentation, tests, members, len(classes), model.get("mathContext") == "float")
    return replace(prediction, voids=(*prediction.voids, *errors))


def _member(segment: Element, scope: Scope, classes: Sequence[str]) -> Model:
    member = read_model(segment.one(*MODELS), scope, classes)
    if bool(member.classes) != bool(classes):
        raise segment.unread("another functionName than its MiningModel")
    return member


def _applies(test: Test) -> Node | None:
    """1 where a segment is used. None if it always is."""
    return None if isinstance(test, Table) and {*test.outcomes} == {TRUE} else flag(test, TRUE)


def _only_where(applies: Node | None, voids: Sequence[Node]) -> list[Node]:
    if applies is None or not voids:
        return list(voids)
    return [apply(Op.MIN, applies, added(list(dict.fromkeys(voids))))]


def _chained(segmentation: Element, scope: Scope, classes: Sequence[str]) -> Prediction:
    """Each segment may read the outputs of those before it. If one that is used has no result, the chain has none."""
    voids: dict[Node, None] = {}
    own, (*earlier, last) = scope, segmentation.children
    for segment in earlier:
        applies, member = _applies(predicate_of(segment, scope, voids)), read_model(segment.one(*MODELS), scope)
        voids.update(dict.fromkeys(_only_where(applies, member.prediction.voids)))
        scope = Scope(scope.shared, scope)
        for output in outputs_of(member.element):
            scope.recipes[output["name"]] = partial(_handed_on, member, output, applies)
    if _applies(predicate_of(last, scope, voids)) is not None:
        raise last.unread("a condition on the last segment of a modelChain")
    member = _member(last, scope, classes)
    for output in outputs_of(member.element):
        own.recipes.setdefault(output["name"], partial(_handed_on, member, output, None))
    return replace(member.prediction, voids=(*voids, *member.prediction.voids))


def _handed_on(member: Model, output: Element, applies: Node | None) -> Value:
    value = member.scope.field(output, "name")
    return value if applies is None else replace(value, node=apply(Op.SELECT, applies, value.node, math.nan))


def _first(choice: Test, members: Sequence[Prediction]) -> Prediction:
    flags = [flag(choice, at) for at in range(len(members) + 1)]

    place = choice.node()

    def selected(nodes: Sequence[Node], first: int = 0) -> Node:
        """By halves, so that many segments do not make a deep graph."""
        if (half := len(nodes) // 2) == 0:
            return nodes[0]
        is_early = place.lookup([first + half], [1, 0, 0])
        return apply(Op.SELECT, is_early, selected(nodes[:half], first), selected(nodes[half:], first + half))

    def scores(at: int) -> Scores:
        each = [member.scores(at) for member in members]
        return Scores(
            selected([x.output for x in each]), selected([x.lead for x in each]), selected([x.raw for x in each])
        )

    voids = [x for applies, member in zip(flags, members, strict=False) for x in _only_where(applies, member.voids)]
    return Prediction(cache(scores), (flags[-1], *voids))


def _pooled(
    segmentation: Element, tests: Sequence[Test], members: Sequence[Prediction], classes: int, single: bool
) -> Prediction:
    """A sum, a mean or a vote. Scoring engines differ on a member without a result, so there is then none."""
    method = segmentation["multipleModelMethod"].lower()
    weights = [segment.number("weight", 1.0) if "weighted" in method else 1.0 for segment in segmentation.children]
    treatment = segmentation.choice(
        "missingPredictionTreatment", ("returnMissing", "continue", "skipSegment"), "continue"
    )
    used = list(map(_applies, tests))
    voids: list[Node] = []
    if treatment == "skipSegment":
        for element in (x for x in segmentation.descendants() if x.tag == "TargetValue"):
            if element.get("priorProbability") is not None or element.get("defaultValue") is not None:
                raise element.unread("a default result in a segment that may be skipped")
        lacking = [
            added(_only_where(x, member.voids) or [constant(0)]) for x, member in zip(used, members, strict=True)
        ]
        offered = _weight_of(used, weights)
        used = [apply(Op.AT_MOST, lack, 0) * (x or 1.0) for x, lack in zip(used, lacking, strict=True)]
        lost = offered - _weight_of(used, weights)
        voids.append(apply(Op.LESS, offered * segmentation.number("missingThreshold", 1.0), lost))
    else:
        voids += [void for x, member in zip(used, members, strict=True) for void in _only_where(x, member.voids)]
    weight = _weight_of(used, weights)
    if None not in used:
        voids.append(apply(Op.AT_MOST, weight, 0))

    @cache
    def pooled(at: int) -> Node:
        nodes = [_votes(member, at) if "vote" in method else member.scores(at).output for member in members]
        nodes = [node if x is None else apply(Op.SELECT, x, node, 0) for x, node in zip(used, nodes, strict=True)]
        total = added(nodes, weights, single)
        return total if "sum" in method else total / weight

    def scores(at: int) -> Scores:
        if classes == 2:  # the other class's sum would only slow the search
            return Scores(pooled(at), pooled(at) - 0.5 - (STRICTLY if at else 0), pooled(at))
        every = [pooled(other) for other in range(classes)]
        return highest_wins(every, every)[at]

    return Prediction(cache(scores), tuple(voids)) if classes else Prediction.number(pooled(0), voids)


def _weight_of(used: Sequence[Node | None], weights: Sequence[float]) -> Node:
    if not any(used):
        return constant(sum(weights))
    return added([x or constant(1) for x in used], weights)


_READERS: dict[str, Callable[[Element, Scope, Sequence[str]], Prediction]] = {
    "Scorecard": scorecard,
    "RegressionModel": regression_model,
    "GeneralRegressionModel": general_regression_model,
    "TreeModel": tree_model,
    "MiningModel": _mining_model,
}
