"""What tests of bf16 need from the CPU."""

import os
import re
from pathlib import Path

import pytest

from support.daemon import BUILD

CPU_FLAGS = set(re.search(r"flags\s*: (.*)|$", Path("/proc/cpuinfo").read_text())[0].split())
if os.environ.get("ONEDNN_MAX_CPU_ISA") == "AVX2":
    CPU_FLAGS = {flag for flag in CPU_FLAGS if not flag.startswith("avx512")}
HAS_AVX512 = {"avx512bw", "avx512vl", "avx512dq"} <= CPU_FLAGS
HAS_BF16 = "avx512_bf16" in CPU_FLAGS

# Where the CPU has AVX-512 but no bf16, this makes the daemon use oneDNN's emulation.
BF16_ENV = {
    "LD_PRELOAD": str(BUILD / "tests/e2e/bf16_onednn.so"),
    "ASAN_OPTIONS": "verify_asan_link_order=0",
}

needs_bf16 = pytest.mark.skipif(
    not HAS_AVX512,
    reason="oneDNN has no bf16 kernels, real or emulated, for a CPU without AVX-512",
)
