"""Model time and accuracy in bf16 and int8."""

import contextlib
import statistics

from bench.contenders import onnxruntime_peer, openvino_peer, opgate
from bench.model_time import timing
from bench.pairing import print_table, ratio, take_turns, yes_or_no
from bench.workloads import Workload, workload
from support import accuracy, ocr, quantised_zoo
from support.precision import BF16_ENV, HAS_AVX512, HAS_BF16

INT8 = {"precision": "int8", "int8": {"scaling": "per_oc"}}
QUANTISED_FILES = {
    "resnet50": quantised_zoo.resnet50_qdq,
    "mobilenet_v2": lambda: quantised_zoo.image_model_qdq("mobilenet_v2"),
    "minilm_16": quantised_zoo.minilm_dynamic,
    "minilm_128": quantised_zoo.minilm_dynamic,
}


def closeness(name, contender):
    """To onnxruntime's f32: ResNet-50's top-1 agreement on photographs, else a cosine."""
    run = contender.first_output
    if name == "resnet50":
        return f"{accuracy.top1_agreement(run):.0%}"
    if name.startswith("minilm"):
        return f"{accuracy.minilm_cosine(run):.4f}"
    load = workload(name)
    return f"{accuracy.cosine(run(load.feeds), next(iter(load.expected.values()))):.4f}"


def compare(starts, load, rounds, judged):
    """The times of each contender, and the closeness of those that are `judged`."""
    with contextlib.ExitStack() as stack:
        contenders = {name: stack.enter_context(start) for name, start in starts.items()}
        figures = {name: closeness(load.name, contenders[name]) for name in judged}
        measures = {name: timing(contender, load) for name, contender in contenders.items()}
        return take_turns(measures, rounds), figures


def milliseconds(times):
    return f"{statistics.median(times['opgate']) * 1e3:.2f}"


def quantised_files(threads, rounds):
    rows = []
    for name, make in QUANTISED_FILES.items():
        path = make()
        starts = {
            "opgate": opgate(path, threads),
            "onnxruntime": onnxruntime_peer(path, threads),
            "OpenVINO": openvino_peer(path, threads),
        }
        times, figures = compare(starts, Workload(name, path, workload(name).feeds), rounds, starts)
        leads = [ratio(times[peer], times["opgate"]) for peer in ("onnxruntime", "OpenVINO")]
        met = yes_or_no(min(lead.median for lead in leads) >= 1)
        rows.append([name, milliseconds(times), *leads, met, " / ".join(figures.values())])
    header = ["File", "ms", "vs onnxruntime", "vs OpenVINO", "Not behind"]
    print_table("int8 files", [*header, "Accuracy: opgate / onnxruntime / OpenVINO"], rows)


def int8_at_load(threads, rounds):
    rows = []
    for load in map(workload, ["minilm_16", "minilm_128", "lstm"]):
        starts = {"opgate": opgate(load.path, threads, **INT8), "f32": opgate(load.path, threads)}
        times, figures = compare(starts, load, rounds, ["opgate"])
        gain = ratio(times["f32"], times["opgate"])
        rows.append([load.name, milliseconds(times), gain, figures["opgate"]])
    print_table('"precision": "int8", per_oc', ["Model", "ms", "vs our f32", "Accuracy"], rows)


def bf16_speed(names, threads, rounds):
    rows = []
    for load in map(workload, names):
        starts = {
            "opgate": opgate(load.path, threads, precision="bf16"),
            "f32": opgate(load.path, threads),
            "OpenVINO": openvino_peer(load.path, threads, "bf16"),
        }
        times, _ = compare(starts, load, rounds, [])
        gain, lead = (ratio(times[other], times["opgate"]) for other in ("f32", "OpenVINO"))
        rows.append([load.name, milliseconds(times), gain, lead, yes_or_no(lead.median >= 1)])
    print_table("bf16", ["Model", "ms", "vs our f32", "vs OpenVINO's bf16", "Not behind"], rows)


def bf16_accuracy(threads):
    rows = []
    for name in ("resnet50", "minilm_128", "lstm"):
        with opgate(workload(name).path, threads, BF16_ENV, precision="bf16") as served:
            rows.append([name, closeness(name, served)])
    with opgate(None, threads, BF16_ENV, precision="bf16", models=ocr.model_blocks()) as served:
        unchanged = ocr.Reader(served.daemon).read_pages() == ocr.WRITTEN
    rows.append(["OCR text unchanged", yes_or_no(unchanged)])
    print_table("bf16 accuracy" + ("" if HAS_BF16 else ", emulated"), ["Model", "Accuracy"], rows)


def run(options):
    """As model-time, at the most threads asked for.

    bf16 is timed only on a CPU that has it. With AVX-512 alone its accuracy is still measured, on
    oneDNN's emulation.
    """
    threads = max(options.threads)
    quantised_files(threads, options.rounds)
    int8_at_load(threads, options.rounds)
    if HAS_BF16:
        bf16_speed(options.models, threads, options.rounds)
    else:
        print("\nbf16 is not timed: this CPU has no bf16 instructions.")
    if HAS_AVX512:
        bf16_accuracy(threads)
