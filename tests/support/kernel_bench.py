"""Runs opgate-bench, and reads what it and oneDNN print."""

import functools
import os
import re
import shlex
import subprocess
from dataclasses import dataclass

from support.daemon import BUILD, PATIENCE


@dataclass
class Case:
    grade: str
    impl: str
    why: str
    line: str

    @property
    def descriptor(self):
        return shlex.split(self.line)[-1]


class Run:
    """`command` is what follows the program's name in a shell, or a whole line that it printed."""

    def __init__(self, command, env=None, cwd=None):
        words = shlex.split(command.removeprefix("opgate-bench "))
        done = subprocess.run(
            [BUILD / "opgate-bench", *words],
            capture_output=True,
            text=True,
            timeout=PATIENCE,
            env={**os.environ, **(env or {})},
            cwd=cwd,
        )
        self.code, self.out, self.err = done.returncode, done.stdout, done.stderr
        self.lines = self.out.splitlines()
        pattern = r"^\d+:(\w+) ?([^ (]*) ?(?:\((.*)\))? __REPRO: (.*)$"
        self.cases = [Case(*found) for found in re.findall(pattern, self.out, re.MULTILINE)]

    def primitives(self, kind):
        """Under ONEDNN_VERBOSE=1: the fields of each run of that kind, from its implementation."""
        return executions(self.out, kind)


def executions(log, kind):
    marker = f",exec,cpu,{kind},"
    return [line.split(marker)[1].split(",")[:-1] for line in log.splitlines() if marker in line]


def passing(command, env=None, cwd=None):
    run = Run(command, env, cwd)
    assert run.code == 0, run.out + run.err
    assert re.fullmatch(r"tests:(\d+) passed:\1 skipped:0 failed:0", run.lines[-1]), run.out
    return run


@functools.cache
def int8_product_kind():
    """Without AVX-512, oneDNN is given an 8-bit product as a convolution."""
    run = passing("--matmul --cfg=u8s8s32 33x40:40x50", {"ONEDNN_VERBOSE": "1"})
    return "matmul" if run.primitives("matmul") else "convolution"


def refusal(command, cwd=None):
    """The message of wrong usage, which must stop everything before any case runs."""
    run = Run(command, cwd=cwd)
    assert (run.code, run.out) == (2, ""), run.err
    return run.err
