"""Runs opgate verify and tune as an operator would."""

import json
import re

import numpy as np


def input_arguments(daemon, feeds):
    arguments = []
    for index, (name, value) in enumerate((feeds or {}).items()):
        path = daemon.folder / f"input{index}.npy"
        np.save(path, value)
        arguments += ["--input", f"{name}={path}"]
    return arguments


def diagnose(daemon, command, model, feeds=None, *flags):
    """The report. The exit code has to agree with it."""
    result = daemon.cli("--json", command, model, *input_arguments(daemon, feeds), *flags)
    assert result.stdout, result.stderr
    report = json.loads(result.stdout)
    assert result.returncode == (0 if report["ok"] else 1)
    return report


def verify(daemon, model, feeds=None, *flags):
    return diagnose(daemon, "verify", model, feeds, *flags)


def tune(daemon, model, feeds=None, *flags):
    return diagnose(daemon, "tune", model, feeds, *flags)


def names(entries):
    return {entry["name"] for entry in entries}


def paste(daemon, model, block):
    """Makes it the model's `onednn` block, and reloads."""
    config = json.loads(daemon.config_path.read_text())
    config.setdefault("models", {}).setdefault(model, {})["onednn"] = block
    return daemon.reload(config, ops_only=True)


def assert_no_alarm(report):
    """Nor may a kernel go untested, but for what its inputs were."""
    assert (report["verdict"], report["diverging"], report["suggested"]) == ("passed", [], None)
    assert report["passed"] > 0
    assert not [node for node in report["untested"] if not re.search("zeros|reach", node["why"])]
