"""onnxruntime as an MLServer runtime, one thread a request. MLServer ships none for ONNX."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import onnxruntime
from mlserver import MLModel
from mlserver.codecs import NumpyCodec
from mlserver.types import InferenceResponse


class OnnxModel(MLModel):
    async def load(self):
        parameters = self.settings.parameters
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        providers = ["CPUExecutionProvider"]
        self.session = onnxruntime.InferenceSession(parameters.uri, options, providers)
        self.names = [output.name for output in self.session.get_outputs()]
        self.pool = ThreadPoolExecutor(parameters.extra["workers"])
        return True

    async def predict(self, payload):
        feeds = {tensor.name: NumpyCodec.decode_input(tensor) for tensor in payload.inputs}
        values = await asyncio.wrap_future(self.pool.submit(self.session.run, self.names, feeds))
        outputs = list(map(NumpyCodec.encode_output, self.names, values))
        return InferenceResponse(model_name=self.name, outputs=outputs)
