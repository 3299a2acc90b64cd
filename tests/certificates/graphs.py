"""A graph's file as a classifier for brute force: point by point, and with none of the checker's code."""

import numpy as np
from scipy.special import expit


def either_missing(function):
    return lambda a, b: np.where(np.isnan(a + b), np.nan, function(a, b))


FORMULAS = {
    "add": np.add,
    "subtract": np.subtract,
    "multiply": np.multiply,
    "divide": np.divide,
    "min": np.minimum,
    "max": np.maximum,
    "less": either_missing(np.less),
    "at_most": either_missing(np.less_equal),
    "equal": either_missing(np.equal),
    "abs": np.abs,
    "log": np.log,
    "sigmoid": expit,
    "single": np.float32,
    "tolerance": np.positive,
    "is_missing": np.isnan,
    "fill": lambda a, b: np.where(np.isnan(a), b, a),
    "select": lambda test, a, b: np.where(np.isnan(test), np.nan, np.where(test != 0, a, b)),
}


def leaves(tree, operands, at=0):
    if not isinstance(tree[at], list):
        return tree[at]
    operand, threshold, missing_left, left, right = tree[at]
    goes_left = np.where(np.isnan(operands[operand]), missing_left, operands[operand] < threshold)
    return np.where(goes_left, leaves(tree, operands, left), leaves(tree, operands, right))


class GraphModel:
    def __init__(self, graph):
        self.graph = graph

    def predict_proba(self, frame):
        values = []
        for op, places, data in self.graph["nodes"]:
            operands = [values[at] for at in places]
            if op == "column":
                value = frame[self.graph["columns"][data]["name"]]
            elif op == "constant":
                value = data
            elif op == "lookup":
                slots = np.where(np.isnan(operands[0]), -1, np.searchsorted(data[0], operands[0], "right"))
                value = np.array(data[1], dtype=float)[slots]
            elif op == "missing_in":
                value = np.where((data[0] <= operands[0]) & (operands[0] <= data[1]), np.nan, operands[0])
            elif op == "sum":
                value = data[0] + sum(np.nan_to_num(x) * weight for x, weight in zip(operands, data[1:], strict=True))
            elif op == "trees":
                value = sum(leaves(tree, operands) for tree in data["trees"])
            else:
                value = FORMULAS[op](*operands)
            values.append(np.broadcast_to(np.asarray(value, dtype=float), len(frame)))
        probability = values[self.graph["outputs"]["probability"]]
        for gate in self.graph["gates"]["probability"]:
            probability = np.where(values[gate] == 1, probability, np.nan)
        return np.column_stack([1 - probability, probability])


def alter(graph, random):
    """Change a few numbers of each sum, in place: leaves, thresholds, the way of blanks, and weights."""
    for op, _, data in graph["nodes"]:
        if op == "sum" and len(data) > 3:
            data[random.integers(len(data))] *= random.uniform(0.6, 1.4)
        for tree in data["trees"][1:5] if op == "trees" else ():
            for at in random.integers(len(tree), size=4):
                if not isinstance(tree[at], list):
                    tree[at] += random.normal(0, 0.3)
                elif random.random() < 0.5:
                    tree[at][1] = min(tree[at][1] * random.uniform(0.7, 1.3), 1e308)
                else:
                    tree[at][2:] = 1 - tree[at][2], tree[at][4], tree[at][3]
