"""What several test files share."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np

import einsmith as es

HERE = Path(__file__).parent
ROOT = HERE.parent.parent

INTEGER_DTYPES = [f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)]
INEXACT_DTYPES = ["float32", "float64", "complex64", "complex128"]
DTYPES = ["bool", *INTEGER_DTYPES, *INEXACT_DTYPES]

GENERATING = [name for name in es.info()["available_targets"] if not name.startswith("portable")]
TARGETS = [*GENERATING, "portable4", "portable8", "portable16"]

# A shell's background job ignores SIGINT, and passes that on to the processes that it starts.
PREAMBLE = """\
import signal
import numpy as np
import einsmith as es
signal.signal(signal.SIGINT, signal.default_int_handler)
"""


def whole_numbers(shape, dtype="float64", seed=0):
    """Small enough that their sums of products are exact in every dtype, in any order."""
    rng, dtype = np.random.default_rng(seed), np.dtype(dtype)
    if dtype.kind == "b":
        return np.asarray(rng.random(shape) < 0.3)
    values = rng.integers(0 if dtype.kind == "u" else -2, 3, shape)
    if dtype.kind == "c":
        values = values + 1j * rng.integers(-2, 3, shape)
    return np.asarray(values).astype(dtype)


def assert_same(got, wanted):
    """The same kind of object, shape, dtype and values."""
    assert type(got) is type(wanted)
    np.testing.assert_array_equal(got, wanted, strict=True)


def run_process(*command, env=None, timeout=600, **options):
    return subprocess.run(
        [str(word) for word in command],
        env={**os.environ, **(env or {})},
        capture_output=True,
        timeout=timeout,
        **{"text": True, **options},
    )


def run_python(source, env=None, preamble=PREAMBLE):
    """Runs the source in a new interpreter, which must succeed quietly, and returns its output."""
    program = preamble + textwrap.dedent(source)
    done = run_process(sys.executable, "-X", "faulthandler", "-c", program, env=env)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout
