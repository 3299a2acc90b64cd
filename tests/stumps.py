"""XGBoost models written out by hand.

A tree is a leaf value, or (column, threshold, left, right) with a fifth item, True, if missing goes left. A value goes
left when it is below the threshold. The margin is the sum of the trees.
"""

import json
import math

import numpy as np
import pandas as pd
import xgboost


def model_of(columns, *trees, **options):
    blank = pd.DataFrame(np.zeros((2, len(columns))), columns=columns)
    template = xgboost.XGBClassifier(n_estimators=len(trees), base_score=0.5).fit(blank, [0, 1])
    document = json.loads(template.get_booster().save_raw("json"))
    for dump, tree in zip(document["learner"]["gradient_booster"]["model"]["trees"], trees, strict=True):
        nodes, parents = [tree], [2**31 - 1]
        fields = []
        for at, node in enumerate(nodes):
            if isinstance(node, tuple):
                fields.append((len(nodes), len(nodes) + 1, columns.index(node[0]), float(node[1]), int(any(node[4:]))))
                nodes += node[2:4]
                parents += [at, at]
            else:
                fields.append((-1, -1, 0, float(node), 0))
        keys = ("left_children", "right_children", "split_indices", "split_conditions", "default_left")
        dump |= dict(zip(keys, zip(*fields, strict=True), strict=True))
        dump |= dict.fromkeys(("base_weights", "loss_changes", "sum_hessian"), [1.0] * len(nodes))
        dump |= {"parents": parents, "split_type": [0] * len(nodes)}
        dump["tree_param"]["num_nodes"] = str(len(nodes))
    model = xgboost.XGBClassifier(n_jobs=1, **options)
    model.load_model(bytearray(json.dumps(document).encode()))
    return model


def logit(probability):
    return math.log(probability / (1 - probability))


def income_and_debt(*more_columns):
    """Approves when income >= 50 and debt <= 30."""
    return model_of(["income", "debt", *more_columns], ("income", 50, -2, ("debt", 31, 2, -2), True))


def whole_numbers(*columns):
    """A case base in which each column runs from 0 to 100."""
    random = np.random.default_rng(0)
    return pd.DataFrame({name: random.permutation(101) for name in columns})
