"""GridSample, AffineGrid, RoiAlign, MaxRoiPool and DeformConv."""

import numpy as np
import pytest

from support.graphs import onnxruntime_outputs, random
from support.layers import behind_conv, op_model, reference_outputs

MODES = ["nearest", "linear", "cubic"]
PADDINGS = ["zeros", "border", "reflection"]


@pytest.mark.parametrize("align_corners", [0, 1])
@pytest.mark.parametrize("padding_mode", PADDINGS)
@pytest.mark.parametrize("mode", MODES)
def test_grid_sample(both, mode, padding_mode, align_corners):
    options = {"mode": mode, "padding_mode": padding_mode, "align_corners": align_corners}
    feeds = {"x": random(2, 19, 5, 7), "grid": 2 * random(2, 9, 11, 2)}
    both.check(behind_conv(op_model("GridSample", feeds, **options), feeds), feeds)
    feeds = {"x": random(1, 2, 3, 4, 2), "grid": 1.5 * random(1, 2, 3, 4, 3)}
    if (mode, padding_mode) == ("cubic", "border"):
        # Past the edge ONNX's reference differs from onnxruntime, which has no cubic volumes.
        feeds["grid"] = feeds["grid"].clip(-1, 1)
    model = op_model("GridSample", feeds, **options)
    both.check(model, feeds, reference_outputs(model, feeds))


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("padding_mode", PADDINGS)
def test_wild_coordinates_stay_inside_the_image(both, mode, padding_mode):
    places = np.float32([np.nan, 1e30, -1e30, np.inf, -np.inf])
    grid = np.stack([places, np.zeros_like(places)], axis=1).reshape(1, 1, 5, 2)
    feeds = {"x": np.full((1, 1, 5, 5), 3, np.float32), "grid": grid}
    far = {"zeros": [0] * 4, "border": [3] * 4, "reflection": [3, 3, np.nan, np.nan]}
    expected = np.float32([np.nan, *far[padding_mode]]).reshape(1, 1, 1, 5)
    model = op_model("GridSample", feeds, mode=mode, padding_mode=padding_mode)
    both.check(model, feeds, {"y": expected})


def test_grid_sample_in_other_types(both):
    feeds = {"x": random(1, 3, 4, 5, dtype=np.float64), "grid": random(1, 4, 4, 2, dtype=float)}
    both.check(op_model("GridSample", feeds), feeds, tolerance=1e-12)
    feeds = {"x": np.int64([[[[2**62 + 1, 5]]]]), "grid": np.float32([[[[-0.5, 0], [3, 0]]]])}
    expected = {"y": np.int64([[[[2**62 + 1, 0]]]])}
    both.check(op_model("GridSample", feeds, mode="nearest"), feeds, expected)


@pytest.mark.parametrize("align_corners", [0, 1])
@pytest.mark.parametrize("size", [(2, 3, 5, 7), (2, 1, 3, 4, 5)])
def test_affine_grid(both, size, align_corners):
    feeds = {"theta": random(2, len(size) - 2, len(size) - 1), "size": np.array(size)}
    both.check(op_model("AffineGrid", feeds, align_corners=align_corners), feeds)


def test_a_lone_grid_point_is_the_centre(both):
    feeds = {"theta": random(2, 2, 3), "size": np.array([2, 1, 1, 1])}
    expected = {"y": feeds["theta"][:, None, None, :, 2]}
    both.check(op_model("AffineGrid", feeds, align_corners=1), feeds, expected)


# Inside, partly outside, tiny, wholly outside, and far larger than the image.
REGIONS = np.float32(
    [
        [1.3, 2.1, 17.2, 15.9],
        [-7.7, -5.1, 9.3, 30.2],
        [4.1, 4.2, 4.3, 4.4],
        [50, 50, 60, 60],
        [-1500.3, 3.1, 2100.9, 9.7],
    ]
)
IMAGES = np.array([1, 0, 1, 0, 1])


@pytest.mark.parametrize("mode", ["avg", "max"])
@pytest.mark.parametrize("sampling_ratio", [0, 2])
@pytest.mark.parametrize("transform", ["half_pixel", "output_half_pixel", None])
def test_roi_align(both, mode, sampling_ratio, transform):
    feeds = {"x": random(2, 11, 9, 12), "regions": REGIONS, "images": IMAGES}
    options = {"output_height": 2, "output_width": 3, "spatial_scale": 0.5, "mode": mode}
    options |= {"coordinate_transformation_mode": transform, "sampling_ratio": sampling_ratio}
    both.check(op_model("RoiAlign", feeds, opset=16 if transform else 10, **options), feeds)


def test_a_vast_region_costs_only_what_it_covers(both):
    regions = np.float32([[-1e30, -1e30, 1e30, 1e30]])
    feeds = {"x": random(1, 2, 4, 4), "regions": regions, "images": np.array([0])}
    both.check(op_model("RoiAlign", feeds), feeds, {"y": np.zeros((1, 2, 1, 1), np.float32)})


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_max_roi_pool(both, dtype):
    feeds = {"x": random(2, 11, 9, 12), "regions": np.float32(np.c_[IMAGES, REGIONS])}
    options = {"pooled_shape": [3, 2], "spatial_scale": 0.5, "opset": 21}
    expected = onnxruntime_outputs(op_model("MaxRoiPool", feeds, **options), feeds)["y"]
    feeds = {name: value.astype(dtype) for name, value in feeds.items()}
    both.check(op_model("MaxRoiPool", feeds, **options), feeds, {"y": expected.astype(dtype)})


def deform_operands(channels, filters, group, offset_group, out=(4, 5), dtype=np.float32):
    taps = offset_group * 3 * 2
    shapes = {
        "x": (2, channels, 7, 6),
        "w": (filters, channels // group, 3, 2),
        "offsets": (2, 2 * taps, *out),
        "bias": (filters,),
        "mask": (2, taps, *out),
    }
    return {name: random(*shape, dtype=dtype) for name, shape in shapes.items()}


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("group", "offset_group"), [(1, 1), (2, 3), (3, 2), (6, 1)])
def test_deform_conv(both, group, offset_group, dtype):
    feeds = deform_operands(6, 12, group, offset_group, dtype=dtype)
    window = {"strides": [2, 1], "dilations": [1, 2], "pads": [1, 0, 1, 1]}
    model = op_model("DeformConv", feeds, group=group, offset_group=offset_group, **window)
    both.check(model, feeds)


@pytest.mark.parametrize("shape", [(2, 64, 30, 30), (1, 3, 4, 5, 6), (2, 3, 9)])
def test_deform_conv_without_offsets_is_conv(both, shape):
    rank = len(shape) - 2
    feeds = {"x": random(*shape)}
    weights = {"w": random(5, shape[1], *[3] * rank)}
    expected = onnxruntime_outputs(op_model("Conv", feeds, weights), feeds)
    feeds["offsets"] = np.zeros((shape[0], rank * 3**rank, *expected["y"].shape[2:]), np.float32)
    both.check(op_model("DeformConv", feeds, weights, ["x", "w", "offsets"]), feeds, expected)


def test_deform_conv_with_wild_offsets(both):
    offsets = np.float32([[[np.nan, 1e30, -np.inf, 0]]])
    feeds = {"x": np.ones((1, 1, 4), np.float32), "w": np.float32([[[2]]]), "offsets": offsets}
    both.check(op_model("DeformConv", feeds), feeds, {"y": np.float32([[[np.nan, 0, 0, 2]]])})


@pytest.mark.parametrize(
    ("op", "others", "options", "message"),
    [
        ("GridSample", [random(1, 2, 2, 3)], {}, r"expected \[1,2,2,2\]"),
        ("GridSample", [random(2, 2, 2, 2)], {}, r"expected \[1,2,2,2\]"),
        ("RoiAlign", [REGIONS, IMAGES], {}, "region 0 names image 1 of 1"),
        ("RoiAlign", [REGIONS * np.nan, IMAGES * 0], {}, "region 0 is not finite"),
        ("RoiAlign", [REGIONS, IMAGES[:2]], {}, "input 2 has shape"),
        ("RoiAlign", [REGIONS, IMAGES], {"output_width": 0}, "1 by 0 bins"),
        ("MaxRoiPool", [np.float32([[-1, 0, 0, 1, 1]])], {"pooled_shape": [1, 1]}, "image -1"),
        ("DeformConv", [random(1, 2, 2, 2), random(1, 8, 3, 2)], {}, "input 2 has shape"),
        ("DeformConv", [random(1, 2, 2, 2), random(1, 8, 3, 3)], {"group": 0}, "0 groups"),
        ("AffineGrid", [np.array([1, 1, 2, 2])], {}, r"expected \[1,2,3\]"),
    ],
)
def test_bad_operands_are_refused(both, op, others, options, message):
    feeds = {"x": random(1, 2, 4, 4)} | {f"other{i}": value for i, value in enumerate(others)}
    both.check_refused(op_model(op, feeds, **options), feeds, message)
