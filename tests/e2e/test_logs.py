"""The log: its formats and levels, and a reader that stops reading."""

import contextlib
import json
import os
import re
import resource
import signal
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

import pytest

from support.daemon import BUILD, PATIENCE, Daemon
from support.operating import factor_of, refused_reload, save, scale_model

TIME = r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z"
AWKWARD = 'a"b\\c\n<3>forged\x1b[31m\u2028é'


def settings(**more):
    return {"model_repository": "models", **more}


def test_the_first_lines_say_what_runs_and_where(serve):
    daemon = serve({"net": scale_model(2)}, {"threads": 1})
    lines = daemon.log().splitlines()
    assert all(re.match(TIME + " (info|warning): ", line) for line in lines)
    assert re.search(r"oneDNN \d+\.\d+\S* on \w+.*native kernels on \w+, threads: 1", lines[0])
    for address in [daemon.address, daemon.http_address, daemon.admin_address]:
        assert any(address in line for line in lines[1:5])


def test_json_lines_stay_json_whatever_they_quote(serve):
    daemon = serve({"net": scale_model(2)}, {"log": {"format": "json"}})
    refused_reload(daemon, {AWKWARD: 1})
    for padding in range(6):  # so that the cut falls on each byte of an escape
        refused_reload(daemon, settings(model_repository="x" * padding + "\x01é" * 900))
    lines = daemon.log().split("\n")[:-1]
    events = [json.loads(line) for line in lines]
    assert all(list(event) == ["time", "level", "message"] for event in events)
    assert all(line.isprintable() and len(line.encode()) < 4096 for line in lines)
    errors = [event["message"] for event in events if event["level"] == "error"]
    assert AWKWARD in errors[0]
    assert [message[-3:] for message in errors[1:]] == ["..."] * 6


def test_a_reload_changes_the_level_and_the_format(serve):
    daemon = serve({"net": scale_model(2)})
    daemon.reload(settings(log={"level": "error", "format": "journald"}))
    seen = len(daemon.log())
    daemon.reload()
    assert "log.level" in refused_reload(daemon, settings(log={"level": "loud"}))
    assert "log.format" in refused_reload(daemon, settings(log={"format": 1}))
    assert [line[:3] for line in daemon.log()[seen:].splitlines()] == ["<3>", "<3>"]


@pytest.mark.parametrize(("is_the_journal", "start"), [(True, "<3>"), (False, TIME + " error: ")])
def test_the_journal_is_known_by_its_stream(tmp_path, is_the_journal, start):
    ours, theirs = socket.socketpair()
    with ours, theirs:
        info = os.fstat((theirs if is_the_journal else ours).fileno())
        env = {**os.environ, "JOURNAL_STREAM": f"{info.st_dev}:{info.st_ino}"}
        command = [BUILD / "opgated", "--config", tmp_path / "absent.json"]
        assert subprocess.run(command, stderr=theirs, env=env, timeout=PATIENCE).returncode == 2
        assert re.match(start + ".*absent.json", ours.recv(4096).decode())


def test_the_line_of_a_crash_has_the_same_form(tmp_path):
    save(scale_model(2), tmp_path / "models/net.onnx")
    daemon = Daemon(tmp_path, settings(log={"format": "json"})).start()
    resource.prlimit(daemon.process.pid, resource.RLIMIT_CORE, (0, 0))
    before = time.time()
    daemon.process.send_signal(signal.SIGABRT)
    assert daemon.process.wait(PATIENCE) == -signal.SIGABRT
    event = json.loads(next(line for line in daemon.log().splitlines() if "SIGABRT" in line))
    assert event["level"] == "error"
    assert before - 0.01 <= datetime.fromisoformat(event["time"]).timestamp() <= time.time()


@contextlib.contextmanager
def logging_to_a_pipe(folder):
    """A daemon, and the pipe that is its standard error."""
    save(scale_model(2), folder / "models/net.onnx")
    daemon = Daemon(folder, settings(log={"format": "json", "level": "error"}))
    os.mkfifo(daemon.log_path)
    reader = os.open(daemon.log_path, os.O_RDONLY | os.O_NONBLOCK)
    os.set_blocking(reader, True)
    daemon.log = lambda: "(in a pipe)"
    with open(reader, encoding="utf-8") as pipe, daemon:
        yield daemon, pipe


def flood(daemon, lines):
    for number in range(lines):
        refused_reload(daemon, settings(model_repository=f"n{number}n" + "\x01" * 900))


def test_a_stalled_reader_costs_whole_lines_and_is_told_how_many(tmp_path):
    sent = 120  # of 4 KiB each: more than the pipe and the backlog hold
    with ThreadPoolExecutor(1) as pool, logging_to_a_pipe(tmp_path) as (daemon, pipe):
        flood(daemon, sent)
        assert factor_of(daemon, "net") == 2

        def read_to_the_notice():
            numbers = []
            for message in (json.loads(line)["message"] for line in pipe):
                if dropped := re.match(r"(\d+) log lines were dropped", message):
                    return numbers, int(dropped[1])
                numbers += map(int, re.findall(r"/n(\d+)n", message)[:1])
            raise AssertionError("no notice")

        numbers, dropped = pool.submit(read_to_the_notice).result(PATIENCE)
    assert numbers == list(range(sent - dropped))
    assert dropped > 0


def test_a_stalled_or_closed_reader_stops_nothing(tmp_path):
    with logging_to_a_pipe(tmp_path / "stalled") as (daemon, _):
        flood(daemon, 30)
        assert factor_of(daemon, "net") == 2
    with logging_to_a_pipe(tmp_path / "closed") as (daemon, pipe):
        pipe.close()
        flood(daemon, 2)
        assert factor_of(daemon, "net") == 2
