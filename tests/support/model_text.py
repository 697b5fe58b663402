"""Models in ONNX's text syntax, which reads best for subgraphs and functions."""

import onnx.parser


def parse_model(text, opset=21, ir_version=10):
    """`text` is a graph, then any functions of the domain "local"."""
    header = f'<ir_version: {ir_version}, opset_import: ["" : {opset}, "local" : 1]>'
    return onnx.parser.parse_model(header + text)


def function(text, opset=21, options=""):
    """The text of a function of the domain "local"."""
    return f'<domain: "local", opset_import: ["" : {opset}, "local" : 1] {options}> {text}'
