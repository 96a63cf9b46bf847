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


def test_dmrg_finds_the_exact_energy_of_a_short_chain():
    # Compiling symmray's kernels would take twenty seconds.
    command = sys.executable, ROOT / "examples/dmrg.py", 16, 8
    done = run_process(*command, env={"NUMBA_DISABLE_JIT": "1"})
    assert done.returncode == 0, done.stderr
    assert "the energy of 8 sites is -3.37493259" in done.stdout  # by exact diagonalisation
    assert "the results agree" in done.stdout
    assert "speed-up" in done.stdout


def test_a_pretrained_model_agrees_with_eager_pytorch():
    done = run_process(sys.executable, ROOT / "examples" / "sentences.py")
    if done.returncode != 0 and "OSError" in done.stderr and "huggingface.co" in done.stderr:
        pytest.skip("the model could not be downloaded")
    assert done.returncode == 0, done.stderr
    assert "the results agree" in done.stdout
    assert "aten." not in done.stdout
