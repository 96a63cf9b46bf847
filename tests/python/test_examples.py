import sys

import pytest

from support import ROOT, run_process


@pytest.mark.parametrize(
    "command", ["mp2.py 1", "triples.py 1", "circuit.py 3 7 1", "transformer.py 2 24 128"]
)
def test_example_agrees_with_the_usual_tool(command):
    script, *sizes = command.split()
    done = run_process(sys.executable, ROOT / "examples" / script, *sizes)
    assert done.returncode == 0, done.stderr
    assert "the results agree" in done.stdout
    assert "speed-up" in done.stdout
