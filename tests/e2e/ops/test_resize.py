import numpy as np
import pytest

from support.graphs import random
from support.layers import behind_conv, kernel_of, op_model, reference_outputs

TRANSFORMS = [
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "align_corners",
    "asymmetric",
]
METHODS = [
    {"nearest_mode": "round_prefer_floor"},
    {"nearest_mode": "round_prefer_ceil"},
    {"nearest_mode": "floor"},
    {"nearest_mode": "ceil"},
    {"mode": "linear"},
    {"mode": "linear", "antialias": 1},
    {"mode": "cubic"},
    {"mode": "cubic", "antialias": 1, "exclude_outside": 1, "cubic_coeff_a": -0.5},
]


def resize(feeds, scales=None, sizes=None, roi=None, transform="half_pixel", **attributes):
    given = {"roi": (roi, np.float32), "scales": (scales, np.float32), "sizes": (sizes, np.int64)}
    constants = {name: np.array(*pair) for name, pair in given.items() if pair[0] is not None}
    inputs = ["x", *(name if name in constants else "" for name in given)]
    attributes["coordinate_transformation_mode"] = transform
    return op_model("Resize", feeds, constants, inputs, **attributes)


def check_in_both_layouts(both, model, feeds):
    expected = reference_outputs(model, feeds)
    both.check(model, feeds, expected)
    both.check(behind_conv(model, feeds), feeds, expected)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("transform", TRANSFORMS)
def test_every_method(both, method, transform):
    feeds = {"x": random(2, 11, 13, 7)}
    model = resize(feeds, [1, 1, 0.375, 2.5], transform=transform, **method)
    check_in_both_layouts(both, model, feeds)


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize(
    ("shape", "sizes"),
    [
        ((2, 3, 5), (2, 3, 16)),
        ((1, 3, 4, 5, 6), (1, 3, 7, 3, 13)),
        ((2, 3, 5, 5), (3, 7, 5, 5)),
        ((1, 3, 1, 7), (1, 3, 4, 1)),
        ((1, 3, 5, 5), (1, 3, 5, 5)),
        ((1, 9, 40, 50), (1, 9, 80, 100)),
    ],
)
def test_sizes_on_any_axis(both, mode, shape, sizes):
    feeds = {"x": random(*shape)}
    check_in_both_layouts(both, resize(feeds, sizes=sizes, mode=mode), feeds)


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_a_crop_that_leaves_the_image(both, mode):
    feeds = {"x": random(1, 3, 6, 7)}
    crop = {"roi": [1.25, -0.25, 0.125, 1.5], "transform": "tf_crop_and_resize", "axes": [3, -2]}
    model = resize(feeds, sizes=[6, 9], mode=mode, extrapolation_value=7.0, **crop)
    check_in_both_layouts(both, model, feeds)


@pytest.mark.parametrize("policy", ["not_larger", "not_smaller"])
def test_keeping_the_aspect_ratio(both, policy):
    feeds = {"x": random(1, 2, 6, 11)}
    options = {"axes": [2, 3], "mode": "linear", "keep_aspect_ratio_policy": policy}
    check_in_both_layouts(both, resize(feeds, sizes=[9, 8], **options), feeds)


@pytest.mark.parametrize("scale", [0.6, 0.7, 1.1, 1 / 3])
def test_scales_that_f32_cannot_hold_round_as_in_onnxruntime(both, scale):
    feeds = {"x": random(1, 2, 10, 30)}
    model = resize(feeds, [1, 1, scale, scale], transform="asymmetric", nearest_mode="floor")
    both.check(model, feeds)


@pytest.mark.parametrize(
    ("scale", "options", "kernel"),
    [
        (2, {"transform": "asymmetric", "nearest_mode": "floor"}, "onednn"),
        (3, {}, "onednn"),
        (0.5, {"nearest_mode": "round_prefer_ceil"}, "onednn"),
        (0.5, {}, "unsupported"),  # oneDNN rounds the ties up
        (2, {"mode": "linear"}, "onednn"),
        (0.5, {"mode": "linear", "transform": "pytorch_half_pixel"}, "onednn"),
        (1.3, {"mode": "linear"}, "unsupported"),  # not the ratio of the sizes
        (2, {"mode": "linear", "transform": "align_corners"}, "unsupported"),
        (0.5, {"mode": "linear", "antialias": 1}, "unsupported"),
        (2, {"mode": "cubic"}, "unsupported"),
    ],
)
def test_onednn_takes_what_it_computes_exactly(both, scale, options, kernel):
    feeds = {"x": random(1, 8, 4, 6)}
    check_in_both_layouts(both, resize(feeds, [1, 1, scale, scale], **options), feeds)
    assert kernel_of(both, feeds) == kernel


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_older_forms(both, mode):
    feeds = {"x": random(1, 2, 5, 8)}
    up = [1, 1, 2.0, 1.5]
    both.check(op_model("Upsample", feeds, opset=7, mode=mode, scales=up), feeds)
    both.check(op_model("Upsample", feeds, {"s": np.float32(up)}, opset=9, mode=mode), feeds)
    mixed = {"s": np.float32([1, 1, 0.7, 1.5])}
    both.check(op_model("Resize", feeds, mixed, opset=10, mode=mode), feeds)
    empty = {"roi": [], "scales": [], "transform": "tf_half_pixel_for_nn", "nearest_mode": "floor"}
    both.check(resize(feeds, sizes=[1, 2, 3, 5], opset=11, mode=mode, **empty), feeds)


def test_sizes_that_come_with_the_request(both):
    feeds = {"x": random(1, 2, 4, 4), "sizes": np.array([1, 2, 8, 8])}
    model = op_model("Resize", feeds, inputs=["x", "", "", "sizes"], mode="linear")
    for size in (8, 3, 8):
        feeds["sizes"] = np.array([1, 2, size, size])
        both.check(model, feeds, reference_outputs(model, feeds))


@pytest.mark.parametrize("values", [np.int64([2**62 + 1, -3]), np.uint8([255, 1]), [True, False]])
def test_nearest_moves_any_type_exactly(both, values):
    feeds = {"x": np.array(values)}
    both.check(resize(feeds, [3]), feeds, {"y": feeds["x"].repeat(3)})


@pytest.mark.parametrize(
    ("dtype", "mode"), [(np.uint8, "cubic"), (np.int32, "cubic"), (np.float64, "linear")]
)
def test_other_types_round_and_saturate(both, dtype, mode):
    feeds = {"x": np.array([[0, 255, 255, 0], [9, 0, 254, 3]], dtype)}
    model = resize(feeds, sizes=[2, 7], mode=mode)
    both.check(model, feeds, reference_outputs(model, feeds), 1e-12)


def test_an_empty_result(both):
    feeds = {"x": random(0, 3)}
    both.check(resize(feeds, [1, 2], mode="linear"), feeds, {"y": random(0, 6)})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "exactly one of scales and sizes"),
        ({"scales": [1, 2], "sizes": [2, 2]}, "exactly one of scales and sizes"),
        ({"scales": [2]}, "scales has 1 entries; expected 2"),
        ({"scales": [1, np.nan]}, "not positive"),
        ({"scales": [1, 1e30]}, "cannot resize"),
        ({"sizes": [2, -1]}, "cannot resize"),
        ({"sizes": [2, 2], "axes": [1, -1]}, "repeated"),
        ({"sizes": [2, 2], "transform": "tf_crop_and_resize"}, "roi has 0 entries"),
    ],
)
def test_bad_operands_are_refused(both, options, message):
    feeds = {"x": random(2, 3)}
    both.check_refused(resize(feeds, **options), feeds, message)
