import subprocess

from support.daemon import BUILD, ROOT


def test_the_page_of_operators_is_current():
    table = subprocess.check_output([BUILD / "tests/tools/operator_table"], text=True)
    assert (ROOT / "docs/operators.md").read_text() == table, "run `make docs`"
