"""The dependency check, the layering check and CI's count must each be able to fail."""

import os
import subprocess
import sys

import pytest

from support.daemon import PATIENCE, ROOT


def run(*command, **env):
    return subprocess.run(
        command, env={**os.environ, **env}, capture_output=True, text=True, timeout=PATIENCE
    )


def write_files(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


@pytest.mark.parametrize(
    ("major", "minor", "runtime", "accepted"),
    [(3, 1, "OMP", True), (3, 0, "OMP", False), (2, 7, "OMP", False), (3, 13, "TBB", False)],
)
def test_which_onednn_is_accepted(tmp_path, major, minor, runtime, accepted):
    files = {
        "lib/libdnnl.so": "",
        "include/oneapi/dnnl/dnnl.h": "",
        "include/oneapi/dnnl/dnnl_config.h": "#define DNNL_RUNTIME_OMP 2u\n"
        f"#define DNNL_RUNTIME_TBB 4u\n#define DNNL_CPU_RUNTIME DNNL_RUNTIME_{runtime}\n",
        "include/oneapi/dnnl/dnnl_version.h": f"#define DNNL_VERSION_MAJOR {major}\n"
        f"#define DNNL_VERSION_MINOR {minor}\n",
    }
    write_files(tmp_path, files)
    result = run(ROOT / "packaging/deps.sh", "check", ONEDNN_PREFIX=str(tmp_path))
    assert (result.returncode == 0) == accepted
    assert ("Missing: oneDNN 3.1 or later" in result.stderr) != accepted


def test_plain_make_names_what_is_missing_and_installs_nothing(tmp_path):
    folders = [f"BUILD={tmp_path}/build", f"DEPS={tmp_path}/deps", "ONEDNN_PREFIX="]
    result = run("make", "-C", ROOT, "CC=cc -nostdinc", *folders, MAKEFLAGS="")
    assert result.returncode != 0
    for part in ["libuv1-dev", "libnanopb-dev", "oneDNN", "make deps"]:
        assert part in result.stderr
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("file", "header", "fault"),
    [
        ("exec/a.c", '"ops/op.h"', ""),
        ("main.c", '"ops/op.h"', ""),
        ("onnx/a.c", '"onnx.pb-c.h"', ""),
        ("base/a.c", '"ops/op.h"', "base/ may not include ops/"),
        ("ops/a.c", '"op.h"', "folder/file.h"),
        ("ops/a.c", "<immintrin.h>", "only native/"),
        ("ops/a.c", '"dnn/builder.h"', "only dnn/ may use oneapi/dnnl/dnnl.h"),
        ("api/a.c", '"onnx.pb-c.h"', "only onnx/"),
        ("engine/a.c", "<admin.pb-c.h>", "only api/"),
        ("api/a.c", "<nghttp2/nghttp2.h>", "only net/"),
        ("extra/a.c", "<stdio.h>", "add extra/ to LAYERS"),
    ],
)
def test_the_layering_check(tmp_path, file, header, fault):
    headers = {"ops/op.h": "", "dnn/builder.h": "#include <oneapi/dnnl/dnnl.h>\n"}
    write_files(tmp_path, {**headers, file: f"#include {header}\n"})
    result = run(sys.executable, ROOT / ".ci/check_includes.py", tmp_path)
    assert result.returncode == bool(fault)
    assert fault in result.stderr


@pytest.mark.parametrize(
    ("output", "code", "summary"),
    [
        ("[  PASSED  ] 2 test(s).\n5 passed, 1 warning in 1.0s", 0, "7 passed, 0 failed"),
        ("1 failed, 5 passed, 2 errors in 61.0s (0:01:01)", 1, "5 passed, 3 failed"),
        ("[  FAILED  ] tests: 2 test(s), listed below:", 1, "0 passed, 2 failed"),
        ("[  PASSED  ] 2 test(s).\nSegmentation fault", 1, "2 passed, 1 failed"),
    ],
)
def test_the_count_that_ends_ci(tmp_path, output, code, summary):
    """`make test` gives this output and exit code, and the other stages pass in silence."""
    script = f"#!/bin/sh\ncase \" $* \" in *' test '*) echo '{output}'; exit {code};; esac\n"
    write_files(tmp_path, {"make": script})
    (tmp_path / "make").chmod(0o755)
    result = run(ROOT / ".ci/run", PATH=f"{tmp_path}:{os.environ['PATH']}")
    assert (result.returncode, result.stdout.splitlines()[-1]) == (code, summary)
