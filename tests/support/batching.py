"""Sends requests at once, so that the daemon can batch them."""

import itertools
from concurrent.futures import ThreadPoolExecutor

from tritonclient.utils import InferenceServerException

LONG_DELAY_US = 10_000_000
NUMBERS = itertools.count()


def batched(model, max_batch, max_delay_us=LONG_DELAY_US, **block):
    """A config. With the default delay a batch waits until it is full."""
    batching = {"max_batch": max_batch, "max_delay_us": max_delay_us}
    return {"model_repository": "models", "models": {model: {"batching": batching, **block}}}


def together(daemon, model, requests):
    """Each request's outputs or exception, and each one's trace record."""
    ids = [f"together-{next(NUMBERS)}" for _ in requests]

    def send(feeds, request_id):
        try:
            return daemon.infer(model, feeds, request_id=request_id)
        except InferenceServerException as failure:
            return failure

    with ThreadPoolExecutor(len(requests)) as pool:
        results = list(pool.map(send, requests, ids))
    return results, [daemon.trace_of(request_id) for request_id in ids]


def batch_sizes(traces):
    return [trace["batch_size"] for trace in traces]
