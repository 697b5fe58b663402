"""onnxruntime behind grpcio: MODEL PORT WORKERS THREADS.

It speaks opgate's protocol, with raw tensors and no checks. WORKERS requests run at once on one
session of THREADS threads.
"""

import sys
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import onnxruntime
from tritonclient.grpc import service_pb2, service_pb2_grpc

DTYPES = {"FP32": np.dtype(np.float32), "INT64": np.dtype(np.int64)}
DATATYPES = {dtype: name for name, dtype in DTYPES.items()}


class Service(service_pb2_grpc.GRPCInferenceServiceServicer):
    def __init__(self, path, threads):
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        self.session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
        self.names = [output.name for output in self.session.get_outputs()]

    def ModelReady(self, request, context):
        return service_pb2.ModelReadyResponse(ready=True)

    def ModelInfer(self, request, context):
        feeds = {
            tensor.name: np.frombuffer(raw, DTYPES[tensor.datatype]).reshape(tensor.shape)
            for tensor, raw in zip(request.inputs, request.raw_input_contents, strict=True)
        }
        reply = service_pb2.ModelInferResponse(model_name=request.model_name, id=request.id)
        for name, value in zip(self.names, self.session.run(self.names, feeds), strict=True):
            reply.outputs.add(name=name, datatype=DATATYPES[value.dtype], shape=value.shape)
            reply.raw_output_contents.append(value.tobytes())
        return reply


def main(path, port, workers, threads):
    options = [("grpc.max_receive_message_length", -1)]
    server = grpc.server(ThreadPoolExecutor(int(workers)), options=options)
    service_pb2_grpc.add_GRPCInferenceServiceServicer_to_server(Service(path, int(threads)), server)
    server.add_insecure_port(f"127.0.0.1:{port}")
    server.start()
    server.wait_for_termination()


main(*sys.argv[1:])
