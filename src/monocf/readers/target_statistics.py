"""CatBoost's splits on target statistics, rewritten as splits on one input at a time.

A statistic is looked up by a hash of some categories and of some other splits' outcomes. So a split on it is a truth
table over those, and is replaced by as many ordinary splits as it takes to tell the table's cells apart.
"""

from collections.abc import Mapping, Sequence
from functools import cache
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from monocf.arrays import Bools
from monocf.errors import NotExact
from monocf.model.trees import LEAF

# A node: its split as CatBoost exports it, its two children, and a leaf's value for each output.
Node = tuple[Any, int, int, Any]
# A category's index and None, or a number's index and a border. Its values are the category's levels, or no and yes.
_Variable = tuple[int, float | None]

MOST_NODES = 3_000_000
_MOST_CELLS = 2**22
_MULTIPLIER = np.uint64(0x4906BA494954CB65)
_TOO_LARGE = (
    "its target statistics combine too many categories (for a proof, train it with max_ctr_complexity=1, "
    "or with a larger one_hot_max_size)"
)


class _Condition(NamedTuple):
    variables: tuple[_Variable, ...]
    goes_right: Bools  # an axis for each variable


class Rewriter:
    """For the trees of one exported model. `hashes` holds each category's levels, by its index among the categories."""

    def __init__(self, document: Mapping[str, Any], hashes: Mapping[int, Sequence[int]]) -> None:
        features = document["features_info"]
        self.counts, self.hashes, self.size = document["ctr_data"], hashes, 0
        # CatBoost numbers every possible split: those of numbers, of one-hot categories, and then of statistics.
        self.first = sum(len(x["borders"] or ()) for x in features.get("float_features", ()))
        self.first += sum(len(x.get("values") or ()) for x in features["categorical_features"])
        self.statistics = [statistic for statistic in features["ctrs"] for _ in statistic["borders"]]
        self.conditions: dict[int, _Condition] = {}
        self.next_split = cache(self._next_split)

    def rewrite(self, nodes: Sequence[Node]) -> list[Node]:
        """The same tree with splits of the types "FloatFeature" and "Levels", which lists the hashes that go left."""
        for split, *_ in nodes:
            if split and split["split_index"] not in self.conditions:
                self.conditions[split["split_index"]] = self._condition(split)
        result: list[Node] = []
        # Where each new node stands in the old tree, and the values that its variables may still have, if not all.
        queue: list[tuple[int, dict[_Variable, tuple[int, ...]]]] = [(0, {})]
        for start, remaining in queue:
            at = start
            while split := nodes[at][0]:
                index = split["split_index"]
                step = self.next_split(index, tuple(map(remaining.get, self.conditions[index].variables)))
                if not isinstance(step, bool):
                    simple, variable, left, right = step
                    result.append((simple, len(queue), len(queue) + 1, None))
                    queue += [(at, remaining | {variable: left}), (at, remaining | {variable: right})]
                    break
                at = nodes[at][2] if step else nodes[at][1]
            else:
                result.append((None, LEAF, LEAF, nodes[at][3]))
            if self.size + len(queue) > MOST_NODES:
                raise NotExact(_TOO_LARGE)
        self.size += len(result)
        return result

    def _next_split(self, index: int, remaining: tuple[tuple[int, ...] | None, ...]) -> Any:
        """The condition's outcome if the remaining values settle it. Otherwise a split, its variable and its sides."""
        variables, table = self.conditions[index]
        values = [x or tuple(range(size)) for x, size in zip(remaining, table.shape, strict=True)]
        table = table[np.ix_(*values)]
        if table.all() or not table.any():
            return bool(table.all())
        options = []
        for axis, own in enumerate(values):
            alike: dict[bytes, list[int]] = {}
            for value, cells in zip(own, np.moveaxis(table, axis, 0), strict=True):
                alike.setdefault(cells.tobytes(), []).append(value)
            if len(alike) > 1:
                options.append((len(alike), axis, list(alike.values())))
        count, axis, groups = min(options)
        left, right = (tuple(sorted(chain(*half))) for half in (groups[: count // 2], groups[count // 2 :]))
        feature, border = variables[axis]
        split: dict[str, Any] = {"split_type": "FloatFeature", "float_feature_index": feature, "border": border}
        if border is None:
            members = tuple(self.hashes[feature][level] for level in left)
            split = {"split_type": "Levels", "cat_feature_index": feature, "hashes": members}
        return split, variables[axis], left, right

    def _condition(self, split: Mapping[str, Any]) -> _Condition:
        if split["split_type"] != "OnlineCtr":
            variable, values = self._element(split)
            return _Condition((variable,), values == 1)
        statistic = self.statistics[split["split_index"] - self.first]
        elements = list(map(self._element, statistic["elements"]))
        sizes = {variable: len(values) for variable, values in elements}
        if np.prod(list(sizes.values()), dtype=float) > _MOST_CELLS:
            raise NotExact(_TOO_LARGE)
        keys = np.zeros([1] * len(sizes), dtype=np.uint64)
        for variable, values in elements:
            along = values.reshape([-1 if x == variable else 1 for x in sizes])
            keys = _MULTIPLIER * (keys + _MULTIPLIER * along)
        value = _statistic(statistic, self.counts[statistic["identifier"]], keys)
        return _Condition(tuple(sizes), value > np.float32(split["border"]))

    def _element(self, element: Mapping[str, Any]) -> tuple[_Variable, Any]:
        """A variable, and what each of its values puts into a hash."""
        if "float_feature_index" in element:
            return (element["float_feature_index"], element["border"]), np.arange(2, dtype=np.uint64)
        hashes = np.array(self.hashes[element["cat_feature_index"]], dtype=np.uint32)
        values = hashes == element["value"] % 2**32 if "value" in element else hashes.view(np.int32)
        return (element["cat_feature_index"], None), values.astype(np.uint64)


def _statistic(statistic: Mapping[str, Any], table: Mapping[str, Any], keys: Any) -> Any:
    """Its value for each hash, in float32 as in CatBoost. A hash that training never met has a count of 0."""
    kind, stride, target = statistic["ctr_type"], table["hash_stride"], statistic["target_border_idx"]
    known = np.array(list(map(int, table["hash_map"][::stride])), dtype=np.uint64)
    counts = np.column_stack([table["hash_map"][at::stride] for at in range(1, stride)])
    if kind in ("Counter", "FeatureFreq"):
        unseen_total = table["counter_denominator"]  # the same for every hash, met or not
        good, total = counts[:, 0], np.full(len(counts), unseen_total)
    elif kind in ("Borders", "Buckets"):
        good = counts[:, target + 1 :].sum(axis=1) if kind == "Borders" else counts[:, target]
        total, unseen_total = counts.sum(axis=1), 0
    else:
        raise NotExact(f"it has target statistics of the type {kind} (for a proof, train it with the default ones)")
    order = np.argsort(known)
    found = order[np.searchsorted(known[order], keys).clip(max=len(known) - 1)]
    is_known = known[found] == keys
    good = np.where(is_known, good[found], 0).astype(np.float32)
    total = np.where(is_known, total[found], unseen_total).astype(np.float32)
    top, bottom, shift, scale = (
        np.float32(statistic[x]) for x in ("prior_numerator", "prior_denomerator", "shift", "scale")
    )
    return ((good + top) / (total + bottom) + shift) * scale
