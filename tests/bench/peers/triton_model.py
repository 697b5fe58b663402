"""onnxruntime as a model of Triton's Python back end. Each instance is a process of one thread."""

import json

import onnxruntime
import triton_python_backend_utils as backend


class TritonPythonModel:
    def initialize(self, arguments):
        path = json.loads(arguments["model_config"])["parameters"]["path"]["string_value"]
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self.session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
        self.names = [output.name for output in self.session.get_outputs()]

    def execute(self, requests):
        return list(map(self.reply_to, requests))

    def reply_to(self, request):
        feeds = {tensor.name(): tensor.as_numpy() for tensor in request.inputs()}
        values = self.session.run(self.names, feeds)
        return backend.InferenceResponse(list(map(backend.Tensor, self.names, values)))
