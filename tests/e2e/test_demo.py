import json
import os
import re
import subprocess
import tempfile

from support.daemon import BUILD, PATIENCE, ROOT


def test_the_demo_classifies_switches_conv_off_and_leaves_nothing_behind():
    with tempfile.TemporaryDirectory(prefix="opgate") as temporary:
        text = subprocess.check_output(
            [ROOT / "config/demo/demo.sh", BUILD],
            env={**os.environ, "TMPDIR": temporary},
            text=True,
            timeout=PATIENCE,
        )
        assert not os.listdir(temporary)

    assert re.findall(r"INDEX +VALUE\nprobabilities +(\d) +(?:0\.9|1)", text) == ["4", "4"]
    before, after = map(json.loads, re.findall(r'^\{"time".*?\]\}$', text, re.M | re.S))
    for trace, backend in [(before, "onednn"), (after, "native")]:
        assert [node["backend"] for node in trace["nodes"] if node["op"] == "Conv"] == [backend] * 2
