"""The XML of a PMML file, as elements that name their own line when something is amiss."""

import math
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from lxml import etree

from monocf.errors import ModelError

MOST_BYTES = 100 * 2**20
MOST_DEPTH = 250

MODELS = ("Scorecard", "RegressionModel", "GeneralRegressionModel", "TreeModel", "MiningModel")
PREDICATES = ("SimplePredicate", "SimpleSetPredicate", "CompoundPredicate", "True", "False")
# These describe a model or its training, and have no part in a prediction.
_NOTES = {"Extension", "Header", "MiningBuildTask", "ModelStats", "ModelExplanation", "Partition", "PCovMatrix"}
_IN_A_MODEL = ("MiningSchema", "Output", "Targets", "LocalTransformations", "ModelVerification")
# What each element may hold. An expression is checked when it is read, since files define some that they never use.
_CHILDREN = {
    "PMML": ("DataDictionary", "TransformationDictionary", *MODELS),
    "DataDictionary": ("DataField", "Taxonomy"),
    "DataField": ("Interval", "Value"),
    "TransformationDictionary": ("DefineFunction", "DerivedField"),
    "LocalTransformations": ("DerivedField",),
    "MiningSchema": ("MiningField",),
    "Output": ("OutputField",),
    "Targets": ("Target",),
    "Target": ("TargetValue",),
    "Scorecard": (*_IN_A_MODEL, "Characteristics"),
    "Characteristics": ("Characteristic",),
    "Characteristic": ("Attribute",),
    "Attribute": (*PREDICATES, "ComplexPartialScore"),
    "RegressionModel": (*_IN_A_MODEL, "RegressionTable"),
    "RegressionTable": ("NumericPredictor", "CategoricalPredictor", "PredictorTerm"),
    "PredictorTerm": ("FieldRef",),
    "GeneralRegressionModel": (*_IN_A_MODEL, "ParameterList", "FactorList", "CovariateList", "PPMatrix", "ParamMatrix"),
    "ParameterList": ("Parameter",),
    "FactorList": ("Predictor",),
    "CovariateList": ("Predictor",),
    "Predictor": ("Categories", "Matrix"),
    "Matrix": ("Array",),
    "PPMatrix": ("PPCell",),
    "ParamMatrix": ("PCell",),
    "TreeModel": (*_IN_A_MODEL, "Node"),
    "Node": (*PREDICATES, "ScoreDistribution", "Node"),
    "CompoundPredicate": PREDICATES,
    "SimpleSetPredicate": ("Array",),
    "MiningModel": (*_IN_A_MODEL, "Segmentation"),
    "Segmentation": ("Segment",),
    "Segment": (*PREDICATES, *MODELS),
    "NormContinuous": ("LinearNorm",),
    "Discretize": ("DiscretizeBin",),
    "MapValues": ("FieldColumnPair", "InlineTable"),
    "ModelVerification": ("VerificationFields", "InlineTable"),
}


@dataclass(frozen=True, eq=False, slots=True)
class Element:
    tag: str
    attributes: Mapping[str, str]
    children: tuple["Element", ...]
    text: str
    line: int

    def __getitem__(self, name: str) -> str:
        if name not in self.attributes:
            raise self.fault(f"has no attribute {name}, which it needs")
        return self.attributes[name]

    def get(self, name: str) -> str | None:
        return self.attributes.get(name)

    def number(self, name: str, default: float | None = None) -> float:
        if default is not None and name not in self.attributes:
            return default
        if (value := to_number(self[name])) is None:
            raise self.fault(f"has {name}={self[name]!r}, where a number is expected")
        return value

    def choice(self, name: str, options: Collection[str], default: str | None = None) -> str:
        value = self[name] if default is None else self.attributes.get(name, default)
        if value not in options:
            raise self.unread(f"{name}={value!r}", options)
        return value

    def all(self, *tags: str) -> list["Element"]:
        return [child for child in self.children if child.tag in tags]

    def within(self, tag: str) -> list["Element"]:
        """The children of a child that may be absent."""
        return [grandchild for child in self.all(tag) for grandchild in child.children]

    def one(self, *tags: str) -> "Element":
        if len(found := self.all(*tags)) != 1:
            raise self.fault(f"has {len(found)} of {', '.join(tags)}, where one is expected")
        return found[0]

    def descendants(self) -> Iterator["Element"]:
        waiting = [self]
        while waiting:
            yield (element := waiting.pop())
            waiting += reversed(element.children)

    def members(self) -> list[str]:
        """Of an `Array`."""
        found = re.finditer(r'"((?:\\"|[^"])*)"|\S+', self.text)
        return [member[0] if member[1] is None else member[1].replace('\\"', '"') for member in found]

    def fault(self, text: str) -> ModelError:
        return ModelError(f"The {self.tag} on line {self.line:,} of the PMML file {text}. Export the model again.")

    def unread(self, what: str, options: Collection[str] = ()) -> ModelError:
        known = f" It reads {', '.join(options)}." if options else ""
        return ModelError(
            f"The {self.tag} on line {self.line:,} of the PMML file has {what}, which monocf does not read.{known} "
            "Export the model without it, or pass a Python function that scores a frame."
        )


def to_number(text: str) -> float | None:
    """A number as XML Schema spells it. A boolean is 1 or 0."""
    text = text.strip().lower()
    if text in ("true", "false"):
        return float(text == "true")
    if re.fullmatch(r"[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf|infinity)", text, re.ASCII):
        return float(text)
    return math.nan if text == "nan" else None


def parse(data: bytes) -> Element:
    if len(data) > MOST_BYTES:
        raise ModelError(
            f"The PMML file has {len(data) >> 20:,} MB. The limit is {MOST_BYTES >> 20}: export fewer trees."
        )
    parser = etree.XMLParser(
        resolve_entities=False, no_network=True, load_dtd=False, remove_comments=True, remove_pis=True
    )
    try:
        root = etree.fromstring(data.lstrip(), parser)
    except etree.XMLSyntaxError as error:
        reason = f"nests elements more than {MOST_DEPTH} deep" if "depth" in str(error) else f"is not XML: {error.msg}"
        raise ModelError(f"The PMML file {reason}. Export the model again.") from None
    definitions = root.getroottree().docinfo.internalDTD
    if (definitions is not None and definitions.entities()) or next(root.iter(etree.Entity), None) is not None:
        raise ModelError("The PMML file has XML entities, which monocf never expands. Export the model without them.")
    if _name(root.tag) != "PMML":
        raise ModelError(f"The file's root element is {_name(root.tag)}. Expected PMML.")
    return _converted(root, 1)


def _name(qualified: str) -> str:
    """Without its namespace, or the prefix that JPMML gives to what a later version of the standard took up."""
    return qualified.rpartition("}")[2].removeprefix("x-")


def _converted(node: Any, depth: int) -> Element:
    if depth > MOST_DEPTH:
        raise ModelError(f"The PMML file nests elements more than {MOST_DEPTH} deep. Export shallower trees.")
    tag = _name(node.tag)
    kept = [child for child in node if tag == "row" or _name(child.tag) not in _NOTES]
    attributes = {_name(name): value for name, value in node.attrib.items()}
    element = Element(
        tag, attributes, tuple([_converted(x, depth + 1) for x in kept]), node.text or "", node.sourceline
    )
    for child in element.children if tag in _CHILDREN else ():
        if child.tag not in _CHILDREN[tag]:
            raise element.unread(f"the element {child.tag}", MODELS if tag in ("PMML", "Segment") else ())
    return element
