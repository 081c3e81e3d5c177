"""The operators of ai.onnx.ml, against ONNX Runtime's CPU results."""

import functools

import numpy as np
import pytest
from node_check import ML
from onnx import numpy_helper

MODES = ["BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT", "BRANCH_EQ", "BRANCH_NEQ"]
TRANSFORMS = ["NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO"]


@pytest.fixture
def ml(check):
    return functools.partial(check, domain=ML)


def words(*values):
    return np.array(values, object)


def forest(check, prefix, targets, low=-1.0, trees=7):
    """Trees of 7 branches and 8 leaves, over 4 features that are whole numbers."""
    rng, count = check.rng, 15 * trees
    tree, node = np.divmod(np.arange(count), 15)
    is_leaf = node >= 7
    columns = {
        "nodes_treeids": tree,
        "nodes_nodeids": node,
        "nodes_modes": np.where(is_leaf, "LEAF", rng.choice(MODES, count)),
        "nodes_featureids": rng.integers(0, 4, count),
        "nodes_values": rng.integers(-1, 2, count).astype(float),
        "nodes_truenodeids": np.where(is_leaf, 0, 2 * node + 1),
        "nodes_falsenodeids": np.where(is_leaf, 0, 2 * node + 2),
        "nodes_missing_value_tracks_true": rng.integers(0, 2, count),
        f"{prefix}_treeids": tree[is_leaf],
        f"{prefix}_nodeids": node[is_leaf],
        f"{prefix}_ids": tree[is_leaf] % targets,
        f"{prefix}_weights": check.real(8 * trees, low=low) / trees,
    }
    return {name: column.tolist() for name, column in columns.items()}


def samples(check, dtype=np.float32):
    return check.rng.choice([-2, -1, 0, 1, 2, *[np.nan] * (np.dtype(dtype).kind == "f")], (50, 4)).astype(dtype)


@pytest.mark.parametrize("aggregate", ["SUM", "AVERAGE", "MIN", "MAX"])
@pytest.mark.parametrize(("targets", "dtype"), [(1, np.float32), (3, np.float64)])
def test_tree_regressor(check, ml, aggregate, targets, dtype):
    trees = forest(check, "target", targets, trees=100)
    attributes = {"n_targets": targets, "aggregate_function": aggregate, "base_values": [0.5] * targets}
    ml("TreeEnsembleRegressor", [samples(check, dtype)], emulated=targets > 1, **attributes, **trees)


def test_probit(check, ml):
    ml(
        "TreeEnsembleRegressor",
        [samples(check)],
        n_targets=1,
        post_transform="PROBIT",
        atol=1e-3,
        **forest(check, "target", 1, low=0),
    )


@pytest.mark.parametrize("transform", TRANSFORMS)
def test_tree_classifier(check, ml, transform):
    attributes = {"classlabels_int64s": [7, 3, 9], "post_transform": transform, "base_values": [0.1, 0.0, -0.1]}
    ml("TreeEnsembleClassifier", [samples(check, np.int64)], 2, **attributes, **forest(check, "class", 3))


@pytest.mark.parametrize(
    ("low", "attributes"),
    [
        (0, {}),
        (-1, {}),
        (-1, {"post_transform": "LOGISTIC"}),
        (-1, {"post_transform": "LOGISTIC", "base_values": [0.1]}),
    ],
)
def test_binary_tree_classifier(check, ml, low, attributes):
    ml(
        "TreeEnsembleClassifier",
        [samples(check)],
        2,
        classlabels_strings=["no", "yes"],
        **attributes,
        **forest(check, "class", 1, low),
    )


def test_bad_trees(check):
    def refuses(message, x=None, **changes):
        attributes = forest(check, "target", 1, trees=1) | changes
        check.refuses(message, "TreeEnsembleRegressor", [check.real(1, x or 4)], domain=ML, n_targets=1, **attributes)

    refuses("a tree has a cycle", nodes_truenodeids=[0] * 15)
    refuses("tree 0 has no node 99", nodes_falsenodeids=[99] * 15)
    refuses("nodes_values has 1 entries", nodes_values=[1.0])
    refuses("scores target 5 of 1", target_ids=[5] * 8)
    refuses("read 4 features, but the input has 2", 2, nodes_featureids=[3] * 15)


@pytest.mark.parametrize("transform", TRANSFORMS)
def test_linear_models(check, ml, transform):
    attributes = {
        "coefficients": check.real(12).tolist(),
        "intercepts": check.real(3).tolist(),
        "post_transform": transform,
    }
    ml("LinearClassifier", [check.real(9, 4)], 2, classlabels_ints=[5, 6, 7], **attributes)
    ml("LinearRegressor", [check.real(9, 4)], targets=3, **attributes)


def test_a_linear_classifier_with_one_row(check, ml):
    ml(
        "LinearClassifier",
        [check.real(9, 4)],
        2,
        classlabels_ints=[5, 6],
        coefficients=check.real(4).tolist(),
        intercepts=[0.1],
    )


def support_vectors(check, kernel, count):
    return {"kernel_type": kernel, "kernel_params": [0.7, 0.2, 3.0], "support_vectors": check.real(4 * count).tolist()}


@pytest.mark.parametrize("kernel", ["LINEAR", "POLY", "RBF", "SIGMOID"])
@pytest.mark.parametrize("one_class", [0, 1])
def test_svm_regressor(check, ml, kernel, one_class):
    attributes = {"n_supports": 5, "coefficients": check.real(5).tolist(), "rho": [0.1], "one_class": one_class}
    ml("SVMRegressor", [check.real(20, 4)], **attributes, **support_vectors(check, kernel, 5))


@pytest.mark.parametrize("calibrated", [False, True])
@pytest.mark.parametrize("counts", [[2, 3], [2, 3, 1, 2]])
def test_svm_classifier(check, ml, counts, calibrated):
    classes, vectors = len(counts), sum(counts)
    duels = classes * (classes - 1) // 2
    attributes = {"coefficients": check.real((classes - 1) * vectors).tolist(), "rho": (check.real(duels) / 9).tolist()}
    if calibrated:
        attributes |= {"prob_a": (-3 + check.real(duels)).tolist(), "prob_b": check.real(duels).tolist()}
    attributes |= {"vectors_per_class": counts, "classlabels_ints": list(range(10, 10 + classes))}
    emulated = calibrated and classes > 2
    ml(
        "SVMClassifier",
        [check.real(20, 4)],
        2,
        emulated=emulated,
        **attributes,
        **support_vectors(check, "RBF", vectors),
    )


@pytest.mark.parametrize(
    ("op", "attributes"),
    [
        ("Scaler", {"offset": [1.0, 2.0, 3.0], "scale": [0.5, 2.0, -1.0]}),
        ("Normalizer", {"norm": "MAX"}),
        ("Normalizer", {"norm": "L1"}),
        ("Normalizer", {"norm": "L2"}),
        ("Binarizer", {"threshold": 1.0}),
        ("Imputer", {"imputed_value_floats": [7.0, 8.0, 9.0]}),
        ("OneHotEncoder", {"cats_int64s": [3, 1, -2]}),
    ],
)
def test_transforms(ml, op, attributes):
    ml(op, [np.array([[1, -2, 3], [0, 0, 0], [0.5, 4, 0]], np.float32)], **attributes)


def test_imputer(ml):
    ml("Imputer", [np.array([[np.nan, 1]], np.float32)], imputed_value_floats=[7.0], replaced_value_float=np.nan)
    ml("Imputer", [np.array([[-1, 1]])], imputed_value_int64s=[7], replaced_value_int64=-1)


def test_features(check, ml):
    ml("FeatureVectorizer", [check.real(2, 3), check.real(2, 2)], inputdimensions=[2, 4])
    ml("ArrayFeatureExtractor", [check.real(5), np.array([[4], [0]])])


def test_categories(check, ml):
    categories = {"cats_strings": ["b", "a"], "cats_int64s": [5, 2]}
    ml("CategoryMapper", [words("a", "z", "b")], default_int64=9, **categories)
    ml("CategoryMapper", [np.array([2, 3, 5])], default_string="?", **categories)
    ml("LabelEncoder", [np.array([1, 2, 0])], classes_strings=["b", "a"], ml_opset=1)
    ml("OneHotEncoder", [words("a", "z", "b")], cats_strings=["b", "a"])
    keys = numpy_helper.from_array(np.array([2.5, np.nan, -1], np.float32))
    x = np.array([np.nan, -1, 0, 2.5, 3], np.float32)
    ml("LabelEncoder", [x], keys_tensor=keys, values_int64s=[1, 2, 3], default_int64=-4, ml_opset=4, emulated=True)
    check.refuses("out of range", "OneHotEncoder", [np.array([7])], domain=ML, cats_int64s=[1], zeros=0)


def test_zip_map_gives_the_values_of_each_map(check, ml):
    scores = check.real(3, 2)
    model, _ = check.model("ZipMap", [scores], domain=ML, constants=[0], classlabels_strings=["b", "a"])
    saved = check.cli.outputs(model)
    np.testing.assert_array_equal([saved[f"y0@{i}"] for i in range(3)], scores)
