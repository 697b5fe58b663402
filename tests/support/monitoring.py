"""What the monitoring tests share: Prometheus's programs, and a browser that is kept at home."""

import contextlib
import os
import shutil
import subprocess
import urllib.request

from playwright.sync_api import sync_playwright

from support.daemon import PATIENCE, ROOT

PROGRAMS = f"{ROOT / os.environ.get('DEPS', '.deps')}/prometheus:{os.environ['PATH']}"
RULES = ROOT / "config/alerts.yml"

BROWSER_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


def program(name):
    path = shutil.which(name, path=PROGRAMS)
    assert path, f"{name} is missing; `make test-monitoring` installs it"
    return path


def promtool(*arguments, stdin=None):
    command = [program("promtool"), *arguments]
    result = subprocess.run(command, input=stdin, capture_output=True, text=True, timeout=PATIENCE)
    assert result.returncode == 0, result.stdout + result.stderr


def fetch(address, path):
    """The body of a GET, made directly whatever proxy the environment names."""
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(f"http://{address}{path}", timeout=PATIENCE) as reply:
        return reply.read().decode()


@contextlib.contextmanager
def chromium():
    """Debian's, headless. It can resolve no name, and makes no request of its own."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=program("chromium-headless-shell"), args=BROWSER_FLAGS
        )
        with contextlib.closing(browser):
            yield browser
