"""An ONNX file, which onnxruntime runs. It is not read: on a threshold an export can differ from its source model."""

from collections.abc import Iterator
from importlib import import_module
from typing import Any

import numpy as np
import pandas as pd

from monocf.errors import ModelError
from monocf.readers.reader import SCORE, Reader, several_targets
from monocf.readers.steps.lineage import Lineage

_TYPES = {"float": np.float32, "double": np.float64, "int64": np.int64, "int32": np.int32, "bool": np.bool_}
_PASSING_ON = ("Identity", "Cast", "Reshape", "Squeeze", "Unsqueeze", "Flatten")
_ROUNDING = 1e-4


class Onnx(Reader):
    """A file takes one matrix, or a named input for each column. It gives a label and probabilities, or numbers."""

    needs_pandas = multiplies = widens_integers = True
    why_inexact = "it is an ONNX file, which onnxruntime runs"

    def __init__(self, data: bytes) -> None:
        self.native, self.data = self, data
        graph = _parse(data).graph
        self._session = _start(data)
        inputs = self._session.get_inputs()
        self._types = {x.name: x.type.removeprefix("tensor(").removesuffix(")") for x in inputs}
        self._ranks = {x.name: len(x.shape) for x in inputs}
        self._one_by_one = any(x.shape[:1] == [1] for x in inputs)  # it was exported with a batch of one row
        for x in inputs:
            is_column = x.shape[1:] in ([], [1])
            if self._types[x.name] not in (*_TYPES, "string") or not (
                is_column or len(inputs) == len(x.shape) - 1 == 1
            ):
                raise ModelError(
                    f"The ONNX file's input {x.name!r} is a {x.type} of the shape {x.shape}. Expected one matrix with "
                    "a row for each applicant, or one input for each column."
                )
        self.names = tuple(self._types) if len(inputs) > 1 else None
        self.width = len(inputs) if self.names else [*inputs[0].shape, 1][1]
        if not isinstance(self.width, int):
            self.width = None
        self._find_outputs(graph)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_session"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _session=_start(state["data"]))

    def __repr__(self) -> str:
        return "<An ONNX model>"

    def _find_outputs(self, graph: Any) -> None:
        outputs = self._session.get_outputs()
        numbers = [x for x in outputs if x.type in ("tensor(float)", "tensor(double)") or x.type.startswith("seq(map")]
        if len(numbers) != 1:
            raise ModelError(
                f"The ONNX file has the outputs {[x.name for x in outputs]}. Expected one of probabilities or scores, "
                "with or without a label."
            )
        self._output = numbers[0].name
        self._label = next((x.name for x in outputs if x.type in ("tensor(int64)", "tensor(string)")), None)
        last = _maker(graph, self._output)
        if self._label is None and getattr(last, "op_type", None) not in ("Sigmoid", "Softmax", "ZipMap"):
            self.kind, self.classes = "score", SCORE
            return
        count = [*numbers[0].shape, None, None][1]
        self.classes = _class_labels(graph, _maker(graph, self._label))
        self.classes = self.classes or tuple(range(count if isinstance(count, int) and count > 2 else 2))

    def prefer_scores(self) -> None:
        if self._label is None:
            self.kind, self.classes = "score", SCORE

    def enter(self, lineage: Lineage) -> Lineage:
        texts = [at for at, kind in enumerate(self._types.values()) if kind == "string" and self.names]
        return lineage.encoding(dict.fromkeys(texts, ()))

    def outputs(self, data: Any) -> Any:
        result = self._run(self._output, data)
        if self.kind == "score":
            if result.size > len(result):
                raise several_targets(result.size // len(result))
            return result.ravel()
        result = result.astype(np.float64).reshape(len(result), -1)
        if (np.abs(result - 0.5) > 0.5 + _ROUNDING).any():
            raise ModelError(
                f"The ONNX file's output {self._output!r} holds numbers outside 0 to 1. Expected probabilities: export "
                "a classifier that has predict_proba, without raw_scores."
            )
        return np.hstack([1 - result, result]) if result.shape[1] == 1 else result

    def labels(self, data: Any) -> Any:
        if self._label is None:
            return np.array(self.classes, dtype=object)[self.outputs(data).argmax(axis=1)]
        labels = self._run(self._label, data).ravel()
        for label in {*labels.tolist()} - {*self.classes}:
            raise ModelError(f"The ONNX file predicts {label!r}, and does not list its classes. Export it with ZipMap.")
        return labels

    def _run(self, output: str, data: Any) -> Any:
        feed = dict(self._feed(data))
        batches = [feed]
        if self._one_by_one:
            batches = [{name: cells[at : at + 1] for name, cells in feed.items()} for at in range(len(data))]
        results = [self._session.run([output], batch)[0] for batch in batches]
        if isinstance(results[0], list):  # a mapping from class to probability for each row
            return np.array([[row[label] for label in self.classes] for rows in results for row in rows])
        return np.concatenate([np.atleast_1d(result) for result in results])

    def _feed(self, data: Any) -> Iterator[tuple[str, Any]]:
        """A cell that an input's type cannot hold is an error, from which the model counts as refusing it."""
        for at, (name, kind) in enumerate(self._types.items()):
            cells = data.iloc[:, [at]] if self.names else pd.DataFrame(data)
            if kind == "string":
                if cells.isna().any(axis=None):
                    raise ValueError(f"the input {name} has no way to take a blank")
                values = cells.astype(str).to_numpy(dtype=object)
            else:
                amounts = cells.to_numpy(dtype=np.float64, na_value=np.nan)
                values = np.ascontiguousarray(amounts, dtype=_TYPES[kind])
                if values.dtype.kind != "f" and (values != amounts).any():
                    raise ValueError(f"the input {name} takes only whole numbers")
            yield name, values if self._ranks[name] == 2 else values.ravel()


def is_onnx(start: bytes) -> bool:
    """A file opens with its version, which is field 1 of a protocol buffer, and then its producer, graph or opset."""
    return len(start) > 2 and start[0] == 0x08 and start[1] < 0x20 and start[2] in b"\x12\x1a\x22\x3a\x42"


def _library(name: str) -> Any:
    try:
        return import_module(name)
    except ImportError as error:
        raise ModelError(f"An ONNX file needs {name}, which cannot be imported. pip install 'monocf[onnx]'") from error


def _parse(data: bytes) -> Any:
    onnx = _library("onnx")
    try:
        model = onnx.load_model_from_string(data)
    except Exception as error:  # protobuf has errors of its own
        raise ModelError(f"The ONNX file is damaged ({error}). Export the model again.") from error
    waiting = [model]
    for message in waiting:
        if isinstance(message, onnx.TensorProto) and message.data_location == onnx.TensorProto.EXTERNAL:
            raise ModelError("The ONNX file keeps its weights in other files. Save it as one, without external data.")
        for field, value in message.ListFields():
            if field.message_type is not None:
                waiting += [value] if hasattr(value, "ListFields") else value
    return model


def _start(data: bytes) -> Any:
    runtime = _library("onnxruntime")
    options = runtime.SessionOptions()
    # Threads would add up trees in an order that depends on the batch, and would be dead in a forked worker.
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 4
    try:
        return runtime.InferenceSession(data, options, providers=["CPUExecutionProvider"])
    except Exception as error:  # onnxruntime has errors of its own
        detail = str(error).strip().partition("\n")[0][:300]
        raise ModelError(
            f"onnxruntime {runtime.__version__} cannot run the file ({detail}). Export it again."
        ) from error


def _maker(graph: Any, output: str | None) -> Any:
    """The operator that works an output out."""
    makers = {name: node for node in graph.node for name in node.output}
    node = makers.get(output)
    while node is not None and node.op_type in _PASSING_ON:
        node = makers.get(node.input[0])
    return node


def _class_labels(graph: Any, label_maker: Any) -> tuple[Any, ...]:
    """From the constant out of which the label is picked, or else from the last operator that lists them."""
    if getattr(label_maker, "op_type", None) in ("ArrayFeatureExtractor", "Gather"):
        for tensor in (tensor for tensor in graph.initializer if tensor.name == label_maker.input[0]):
            return tuple(_library("onnx").numpy_helper.to_array(tensor).ravel().tolist())
    for node in reversed(graph.node):
        for attribute in node.attribute:
            if attribute.name.startswith("classlabels_") and (attribute.ints or attribute.strings):
                return tuple(attribute.ints) or tuple(text.decode() for text in attribute.strings)
    return ()
