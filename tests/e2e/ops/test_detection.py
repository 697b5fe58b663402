import numpy as np
import pytest

from support.graphs import assert_close, make_model, node, onnxruntime_outputs, random
from support.layers import op_model


def suppression_feeds(count, most=50, overlap=0.4, batches=2, classes=3):
    """Crowded boxes, and scores with many ties."""
    generator = np.random.default_rng(count)
    corner = generator.uniform(0, 100, (batches, count, 2))
    boxes = np.concatenate([corner, corner + generator.uniform(-20, 20, corner.shape)], axis=2)
    return {
        "boxes": boxes.astype(np.float32),
        "scores": random(batches, classes, count).round(1),
        "most": np.array([most]),
        "overlap": np.float32([overlap]),
    }


@pytest.mark.parametrize("center_point_box", [0, 1])
@pytest.mark.parametrize(
    ("count", "most", "overlap"),
    [(1, 5, 0.5), (300, 20, 0), (300, 2**63 - 1, 1), (5000, 5000, 0.3), (40, 0, 0.5), (0, 5, 0.5)],
)
def test_suppression(both, center_point_box, count, most, overlap):
    feeds = suppression_feeds(count, most, overlap)
    for given in (feeds, feeds | {"least": np.float32([0.5])}):
        both.check(op_model("NonMaxSuppression", given, center_point_box=center_point_box), given)


def test_nan_scores_come_last_and_nan_boxes_overlap_nothing(both):
    feeds = suppression_feeds(3, batches=1, classes=1)
    feeds["boxes"] = np.float32([[[0, 0, 1, 1], [np.nan] * 4, [5, 5, 6, 6]]])
    feeds["scores"] = np.float32([[[np.nan, 1, -np.inf]]])
    expected = {"y": np.array([[0, 0, 1], [0, 0, 2], [0, 0, 0]])}
    both.check(op_model("NonMaxSuppression", feeds), feeds, expected)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"boxes": random(2, 9, 4)}, r"expected \[2,10,4\]"),
        ({"overlap": np.float32([1.5])}, "iou_threshold is 1.5"),
        ({"most": np.array([1, 2])}, "expected one value"),
    ],
)
def test_bad_operands_are_refused(both, changes, message):
    feeds = suppression_feeds(10) | changes
    both.check_refused(op_model("NonMaxSuppression", feeds), feeds, message)


def detector(example):
    """A small feature pyramid, a dense head, the best 100 places, and then suppression."""
    constants = {
        "stem": random(16, 3, 3, 3) / 4,
        "deep": random(16, 16, 3, 3) / 12,
        "box_weights": random(4, 16, 1, 1) / 4,
        "class_weights": random(3, 16, 1, 1) / 8,
        "twice": np.float32([1, 1, 2, 2]),
        "four_rows": np.array([1, 4, -1]),
        "three_rows": np.array([1, 3, -1]),
        "best": np.array([100]),
        "most": np.array([10]),
        "overlap": np.float32([0.5]),
        "two": np.array(2),
    }
    same = {"pads": [1, 1, 1, 1]}
    nearest = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    nodes = [
        node("Conv", ["image", "stem"], ["early"], strides=[2, 2], **same),
        node("Relu", ["early"], ["fine"]),
        node("MaxPool", ["fine"], ["pooled"], kernel_shape=[3, 3], strides=[2, 2], **same),
        node("Conv", ["pooled", "deep"], ["coarse"], **same),
        node("Resize", ["coarse", "", "twice"], ["enlarged"], **nearest),
        node("Add", ["fine", "enlarged"], ["features"]),
        node("Conv", ["features", "box_weights"], ["box_map"]),
        node("Reshape", ["box_map", "four_rows"], ["box_rows"]),
        node("Transpose", ["box_rows"], ["all_boxes"], perm=[0, 2, 1]),
        node("Conv", ["features", "class_weights"], ["logits"]),
        node("Sigmoid", ["logits"], ["score_map"]),
        node("Reshape", ["score_map", "three_rows"], ["all_scores"]),
        node("ReduceMax", ["all_scores"], ["place_scores"], axes=[0, 1], keepdims=0),
        node("TopK", ["place_scores", "best"], ["top_scores", "places"]),
        node("Gather", ["all_boxes", "places"], ["boxes"], axis=1),
        node("Gather", ["all_scores", "places"], ["scores"], axis=2),
        node("NonMaxSuppression", ["boxes", "scores", "most", "overlap", "least"], ["selected"]),
        node("Gather", ["selected", "two"], ["kept"], axis=1),
        node("Gather", ["boxes", "kept"], ["detections"], axis=1),
    ]
    return make_model(nodes, example, ["top_scores", "selected", "detections"], constants, opset=17)


def test_a_detector_head_at_several_sizes(both):
    model = detector({"image": random(1, 3, 32, 32), "least": np.float32([0])})
    both.load(model)
    counts = set()
    for height, width, least in ((32, 32, 0.1), (64, 48, 0.7), (24, 100, 0.5), (32, 32, 1)):
        feeds = {"image": random(1, 3, height, width), "least": np.float32([least])}
        expected = onnxruntime_outputs(model, feeds)
        counts.add(len(expected["selected"]))
        for backend in ("onednn", "native"):
            assert_close(both.daemon.infer(backend, feeds), expected)
    assert len(counts) >= 3 and 0 in counts
