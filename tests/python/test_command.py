"""The installed `einsmith` command."""

import io
import math
import os
import platform
import re
import resource
import select
import signal
import subprocess
import sys
import sysconfig
import textwrap
import time
from pathlib import Path
from xml.etree import ElementTree

import ml_dtypes
import numpy as np
import pytest

import einsmith as es
from einsmith._cli import progress, roofline, values
from support import assert_same, run_process, whole_numbers

COMMAND = Path(sysconfig.get_path("scripts")) / "einsmith"
A, B = whole_numbers((30, 40)), whole_numbers((40, 50))


def npy_bytes(array, save=np.save):
    file = io.BytesIO()
    save(file, array)
    return file.getvalue()


@pytest.fixture(autouse=True)
def _in_folder_with_operands(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("a.npy", A)
    np.save("b.npy", B)


def succeed(*words, **options):
    done = run_process(COMMAND, *words, **options)
    assert done.returncode == 0, done.stderr
    assert not done.stderr
    return done.stdout


def fail(*words, **options):
    """Returns the one message, after checking that no file has changed."""
    Path("out.npy").write_text("as it was")
    files = sorted(os.listdir())
    done = run_process(COMMAND, *words, **options)
    assert done.returncode in (1, 2)
    assert done.stdout == ""
    assert done.stderr.startswith("einsmith: error: ")
    assert done.stderr.count("error:") == 1
    assert "Traceback" not in done.stderr
    assert Path("out.npy").read_text() == "as it was"
    assert sorted(os.listdir()) == files
    return done.stderr


@pytest.mark.parametrize("stored", [A, np.asfortranarray(A), A.astype(">f8"), A.astype(">i2", "F")])
def test_run(stored):
    np.save("a.npy", stored)
    assert succeed("run", "ij, jk -> ik", "a.npy", "b.npy", "-o", "the result") == ""
    assert_same(np.load("the result"), A @ B)
    assert sorted(os.listdir()) == ["a.npy", "b.npy", "the result"]


def test_run_options():
    options = ["--dtype", "f32", "--casting", "same_kind", "--order", "F"]
    succeed("run", "ij,jk", "a.npy", "b.npy", "-o", "c.npy", *options)
    assert_same(np.load("c.npy"), (A @ B).astype(np.float32))
    assert np.load("c.npy").flags.f_contiguous


def test_run_prints_without_an_output_file():
    np.save("x.npy", 2.5)
    assert float(succeed("run", "ij->", "a.npy")) == A.sum()
    assert succeed("run", "->", "x.npy") == "2.5\n"


def test_run_may_replace_an_operand_through_a_link():
    os.symlink("a.npy", "link.npy")
    os.chmod("a.npy", 0o600)
    succeed("run", "ij->ji", "a.npy", "-o", "link.npy")
    assert_same(np.load("a.npy"), A.T)
    assert os.stat("a.npy").st_mode & 0o777 == 0o600


def test_run_in_a_pipe():
    words = ["run", "ij,jk", "/dev/stdin", "b.npy", "-o", "/dev/stdout"]
    written = succeed(*words, input=npy_bytes(A), text=False)
    assert_same(np.load(io.BytesIO(written)), A @ B)


@pytest.mark.parametrize("name", ["/dev/stdout", "/dev/fd/1", "link"])
def test_run_appends_to_a_redirected_output(name):
    os.symlink("/dev/stdout", "link")
    Path("log").write_bytes(b"earlier")
    with open("log", "ab") as log:
        subprocess.run([COMMAND, "run", "ij->j", "a.npy", "-o", name], stdout=log, check=True)
    assert Path("log").read_bytes() == b"earlier" + npy_bytes(A.sum(0))


def test_run_appends_a_sound_archive():
    program = "x[j] = sum[i](a[i,j]); y[i] = max[j](a[i,j]); return x, y"
    with open("both.npz", "ab") as log:
        subprocess.run(
            [COMMAND, "run", program, "a.npy", "-o", "/dev/stdout"], stdout=log, check=True
        )
    with np.load("both.npz") as both:
        assert_same(both["x"], A.sum(0))
        assert_same(both["y"], A.max(1))


@pytest.mark.parametrize("order", ["C", "F"])
def test_bfloat16_is_saved_and_read_back(order):
    halves = A.astype(ml_dtypes.bfloat16)
    np.save("opaque.npy", halves)
    succeed("run", "ij->ji", "opaque.npy", "--order", order, "-o", "named.npy")
    assert_same(np.load("named.npy"), halves.T)
    assert (
        float(succeed("run", "ij,ij", "named.npy", "named.npy", "--dtype", "f32")) == (A * A).sum()
    )


@pytest.mark.parametrize("name", ["e4m3fn", "e5m2"])
def test_float8_is_saved_and_read_back(name):
    np.save("wide.npy", A)
    succeed("run", "y[j,i] = f8_" + name + "(x[i,j])", "x=wide.npy", "-o", "narrow.npy")
    narrow = A.astype("float8_" + name)
    assert_same(np.load("narrow.npy"), narrow.T)
    assert float(succeed("run", "ij->", "narrow.npy", "--dtype", "f32")) == narrow.astype("f").sum()
    succeed("explain", "ij,j", "--sizes", "i=8,j=8", "--dtype", "f8_" + name)


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGHUP])
def test_a_signal_leaves_no_draft(ending):
    np.save("long.npy", np.ones(100_000))
    files = sorted(os.listdir())
    program = "y[i] = max[j,k](sin(x[i] * x[j] + x[k]))"
    words = [COMMAND, "run", program, "x=long.npy", "-o", "a.npy"]
    with subprocess.Popen(words, preexec_fn=lambda: signal.signal(ending, signal.SIG_DFL)) as run:
        while sorted(os.listdir()) == files and run.poll() is None:
            time.sleep(0.01)
        run.send_signal(ending)
    assert run.returncode == -ending
    assert sorted(os.listdir()) == files
    assert_same(np.load("a.npy"), A)


GOOD = npy_bytes(A)
VAST = GOOD.replace(b"(30, 40), }" + b" " * 14, b"(30, 4000000000000000), }", 1)
# The contents, and what the message must say where the words are not NumPy's.
BROKEN_FILES = {
    "empty": (b"", "empty"),
    "text": (b"1,2,3\r\n4,5,6\r\n", "numpy.save"),
    "archive": (npy_bytes(A, np.savez), ".npz"),
    "two arrays": (GOOD + GOOD, "several"),
    "line ends converted": (GOOD.replace(b"\n", b"\r\n"), "copied as text"),
    "cut in the header": (GOOD[:40], ""),
    "cut in the data": (GOOD[:-9], ""),
    "unclosed header": (GOOD.replace(b"}", b" ", 1), ""),
    "unknown dtype": (GOOD.replace(b"<f8", b"<q9", 1), "<q9"),
    "negative size": (GOOD.replace(b"(30, 40), } ", b"(-30, 40), }", 1), ""),
    "vast size": (VAST, "allocate"),
    "pickled objects": (npy_bytes(A.astype(object)), "pickle"),
}


@pytest.mark.parametrize("kind", BROKEN_FILES)
def test_broken_file(kind):
    contents, reason = BROKEN_FILES[kind]
    Path("broken.npy").write_bytes(contents)
    message = fail("run", "ij,jk", "broken.npy", "b.npy", "-o", "out.npy")
    assert "broken.npy" in message
    assert reason in message
    assert message.count("\n") == 1


@pytest.mark.parametrize("version", [(2, 0), (3, 0)])
def test_later_versions_of_the_format(version):
    with open("a.npy", "wb") as file:
        np.lib.format.write_array(file, A, version)
    assert float(succeed("run", "ij->", "a.npy")) == A.sum()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("run ij,jk a.npy missing.npy -o out.npy", "cannot read missing.npy: No such file"),
        ("run ij,jk a.npy . -o out.npy", "cannot read .: Is a directory"),
        ("run ij,jk a.npy b.npy -o nowhere/out.npy", "cannot write nowhere/out.npy"),
        ("run ij,jk a.npy b.npy -o .", "cannot write .: Is a directory"),
        ("run ij,j? a.npy b.npy -o out.npy", "column 5"),
        ("run ij,jk a.npy a.npy -o out.npy", "40 in operand 0.*30 in operand 1"),
        ("run ij,jk a.npy b.npy -o out.npy --dtype real", "unknown dtype 'real'"),
        ("run ij,jk a.npy b.npy -o out.npy --dtype m8", "timedelta64 is not supported"),
        ("run ij,jk a.npy b.npy -o out.npy --dtype f32", "float64.*float32"),
        ("run ab,cd,ef,gh,ij b.npy b.npy b.npy b.npy b.npy -o out.npy", "allocate"),
        ("run ij,jk", "required: FILE"),
        ("", "required: COMMAND"),
        ("bench ij,jk --sizes i=2 j=3", "no size for k"),
        ("bench ij --sizes i=2 j=3 z=4", "names z"),
        ("bench ij --sizes i=2 j=-3", "'j=-3'"),
        ("bench ij --sizes i=2 j=0", "above 0.*'j=0'"),
        ("bench ij --sizes i=2 j=3 i=4", "i twice: 2 and 4"),
        ("bench i?j --sizes i=2 j=3", "column 2"),
        ("bench ...j --sizes j=3", "ellipsis"),
        ("bench ij --sizes i=2 j=3 --seconds nan", "--seconds"),
        ("bench ij->i --sizes i=1000000 j=1000000000", "allocate"),
        ("run ij,jk a.npy b.npy -o out.npy --memory-limit lots", "such as 512M.*'lots'"),
        ("run ij,jk a.npy b.npy -o out.npy --memory-limit=-1", "such as 512M.*'-1'"),
        ("run ij,jk,lk,il a.npy b.npy b.npy a.npy -o out.npy --memory-limit 0", "memory_limit"),
        ("run ij,jk a.npy b.npy -o out.npy --optimize fastest", "fastest"),
        ("run ij,jk a.npy b.npy -o out.npy --optimize (0,1", "or a path"),
        ("run ij,jk a.npy b.npy -o out.npy --optimize (0,7)", "7"),
        ("explain ij,jk --sizes i=2 j=3 --svg out.npy", "no size for k"),
        ("explain [0,1],[1,2]->[0,2 --sizes 0=2 1=3 2=4 --svg out.npy", "column 18"),
        ("explain ij,jk --sizes i=2 j=3 k=4 --svg nowhere/a.svg", "cannot write nowhere/a.svg"),
        ("explain ij->i --sizes i=1000000 j=1000000000 --measure --svg out.npy", "allocate"),
    ],
)
def test_bad_input(words, message):
    assert re.search(message, fail(*words.split()))


def test_failed_write_leaves_the_old_file():
    def limit_file_size():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    words = ["run", "ij,jk", "a.npy", "b.npy", "-o", "out.npy"]
    assert "cannot write out.npy" in fail(*words, preexec_fn=limit_file_size)


@pytest.mark.parametrize(
    "words",
    [
        ["ij,jk->ik", "--sizes", "i=20", "j=30", "k=40"],
        ["i×, ×k", "--sizes", "i=20, × = 30,k=40", "--dtype", "c64"],
        ["ij,jk,kl->", "--sizes", "i=20,j=30,k=40,l=5", "--dtype", "int8"],
        ["ij,jk,kl", "--sizes", "i=9,j=8,k=7,l=6", "--optimize", "optimal", "--memory-limit", "1k"],
        ["[10,1], [[[1,2],[2,3]->[1,3]]->[3,1]] -> [3,10]", "--sizes", "10=4 1=5 2=6 03=7"],
        ["[[0,1]->[0]],[0,1]->[1]", "--sizes", "0=4", "1=5"],
    ],
)
def test_bench(words):
    report = succeed("bench", *words, "--seconds", "0.01")
    assert f"target {es.info()['target']}" in report
    assert re.search(r"einsmith +[0-9.]+ ms.*\nNumPy +[0-9.]+ ms.*\n.*the results agree", report)


def test_bench_says_when_numpy_may_be_held_back(monkeypatch):
    words = ["bench", "ij->i", "--sizes", "i=2", "j=3", "--seconds", "0.01"]
    monkeypatch.delenv("OPENBLAS_CORETYPE", raising=False)
    assert "OPENBLAS_CORETYPE" not in succeed(*words)
    monkeypatch.setenv("OPENBLAS_CORETYPE", "Nehalem")
    assert "OPENBLAS_CORETYPE=Nehalem is set" in succeed(*words)


CHAIN = ["ij,jk,kl->il", "--sizes", "i=100", "j=200", "k=300", "l=2"]


@pytest.mark.parametrize(
    ("words", "options"),
    [
        ([], {}),
        (["--dtype", "c64", "--order", "F"], {"dtype": "complex64", "order": "F"}),
        (["--optimize", "(0, 1) (0, 1)"], {"optimize": [(0, 1), (0, 1)]}),
        (["--optimize", "['einsum_path', (0, 2), (0, 1)]"], {"optimize": [(0, 2), (0, 1)]}),
        (["--memory-limit", "1.5 KiB"], {"memory_limit": 1536}),
    ],
)
def test_explain(words, options):
    plan = es.plan(CHAIN[0], (100, 200), (200, 300), (300, 2), **options)
    assert succeed("explain", *CHAIN, *words) == plan.explain()


def test_explain_measures_and_draws():
    report = succeed("explain", *CHAIN, "--measure", "--svg", "plan.svg")
    assert re.search(r"limits: \d+ GFLOP/s, L2 \d+ GB/s, .*memory \d+ GB/s", report)
    rows = re.findall(r"^ +(\w+) +[0-9.]+ [num]?s +[0-9.]+ +[0-9.]+ +\d+%", report, re.MULTILINE)
    assert rows == ["0", "1", "all"]
    texts = list(ElementTree.parse("plan.svg").getroot().itertext())
    assert sum(bool(re.fullmatch("[0-9.]+ [num]?s", text)) for text in texts) == 2


def test_explain_measures_integers_without_a_peak():
    report = succeed("explain", "[0,1]->[1,0]", "--sizes", "0=2,1=3", "--dtype=i8", "--measure")
    assert "limits: L2 " in report


def test_roofline_takes_the_limit_that_binds():
    levels = [roofline.Level("L2", 1000, 100), roofline.Level("memory", math.inf, 10)]
    limits = roofline.Roofline(1000, levels)
    assert limits.bound(flops=9000, traffic=800, runs=1) == (9, "flops")
    assert limits.bound(flops=9000, traffic=2000, runs=2) == (20, "L2")
    assert limits.bound(flops=9000, traffic=2000, runs=1) == (200, "memory")


@pytest.mark.parametrize(
    ("text", "size"),
    [("77", 77), ("2e3", 2000), ("3k", 3072), ("3 kB", 3000), (" .5GiB ", 2**29), ("1 b", 1)],
)
def test_memory_sizes(text, size):
    assert values.parse_bytes(text) == size


def test_progress_bar_on_a_terminal():
    terminal, theirs = os.openpty()
    program = """
        import sys
        from einsmith._cli import main, progress
        progress.QUIET_SECONDS = 0
        sys.exit(main.main(["run", "ij,jk", "a.npy", "b.npy", "-o", "c.npy"]))
    """
    subprocess.run([sys.executable, "-c", textwrap.dedent(program)], stderr=theirs, check=True)
    shown = b""
    while select.select([terminal], [], [], 0.2)[0]:
        shown += os.read(terminal, 4096)
    os.close(theirs)
    os.close(terminal)
    assert shown.decode().endswith(f"[{'#' * 40}] 100%  0:00 left{progress.ERASE_LINE}")
    assert_same(np.load("c.npy"), A @ B)


def test_progress_line_fits_the_terminal():
    assert progress.line(0.25, 30, 32) == "[##      ]  25%  1:30 left"
    assert progress.line(0, 30, 7) == "[]   0"


@pytest.mark.parametrize(
    ("target", "language", "product"),
    [
        ("avx2", "x86-64", r"vfmadd231ps +ymm"),
        ("avx512", "x86-64", r"vfmadd231ps +zmm"),
        (" NEON", "aarch64", r"fmla +v\d+\.4s"),
    ],
)
def test_explain_lists_code_for_any_target(target, language, product):
    if language == "x86-64" and platform.machine() != "x86_64":
        pytest.skip("only a build for x86-64 has this target")
    sizes = "--sizes", "i=77", "j=131", "k=53", "--dtype", "f32", "--asm", "--target", target
    text = succeed("explain", "ij,jk->ik", *sizes, env={"EINSMITH_TARGET": "portable"})
    assert f"step 0, in {language}: " in text
    assert len(re.findall(product, text)) >= 12
    program = "y[i,k] = tanh(sum[j](x[i,j] * w[k,j])) / max[j](x[i,j])"
    for listing in text, succeed("explain", program, *sizes):
        assert ".byte" not in listing
        assert listing.count(" ret\n") >= listing.count(" bytes:\n") > 0


def test_explain_refuses_targets_without_code():
    words = "explain", "ij->j", "--sizes", "i=7", "j=9"
    assert "'sse' is not in this build" in fail(*words, "--asm", "--target", "sse")
    assert "generates no code" in fail(*words, "--asm", env={"EINSMITH_TARGET": "portable"})
    assert "--asm" in fail(*words, "--target", "neon")


@pytest.mark.parametrize(("target", "word"), [("cuda", "__global__"), ("opencl", "__kernel")])
def test_explain_lists_a_gpus_source(target, word):
    report = succeed("explain", *CHAIN, "--asm", "--target", target)
    assert f"step 1, in {target}: " in report
    assert word in report


def test_info():
    report = succeed("info", env={"EINSMITH_TARGET": "portable8", "EINSMITH_NUM_THREADS": "7"})
    fields = dict(re.findall(r"(\w+): +(.*)", report))
    assert (fields["target"], fields["threads"]) == ("portable8", "7")
    assert fields["cpu"] == es.info()["cpu"].strip()
    assert "avx9000" in fail("info", env={"EINSMITH_TARGET": "avx9000"})


def test_runs_as_a_module():
    done = run_process(sys.executable, "-m", "einsmith", "--version")
    assert done.stdout == f"einsmith {es.__version__}\n"


LAYER = "# a layer\nh[i,k] = sum[j](a[i,j] * b[j,k])\ny[i,k] = relu(gain * h[i,k])\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_run_a_program_file(encoding):
    untidy = LAYER.replace(" ", "\t").replace("\n", " \n\n\t\n\t")
    Path("the layer").write_text(untidy, encoding, newline="\r\n")
    assert succeed("run", "the layer", "a.npy", "-o", "y.npy", "b = b.npy", "gain=-2") == ""
    assert_same(np.load("y.npy"), np.maximum(-2 * A @ B, 0))


def test_run_a_program_of_several_results():
    program = "file[] = max[i,j](a[i,j]); a[i,j] += 1; return a, file"
    succeed("run", program, "a.npy", "--dtype=f32", "--casting=same_kind", "-o", "both.npz")
    with np.load("both.npz") as both:
        assert_same(both["a"], (A + 1).astype("float32"))
        assert_same(both["file"], np.array(2, "float32"))
    assert_same(np.load("a.npy"), A)
    assert succeed("run", program, "a.npy").endswith("]]\nfile:\n2.0\n")


def test_a_program_with_old_mac_line_ends():
    Path("mac.es").write_text("# sums\ny[j] = 2 * \\\n sum[i](a[i, \\\n j])\n", newline="\r")
    succeed("run", "mac.es", "a.npy", "-o", "y.npy")
    assert_same(np.load("y.npy"), 2 * A.sum(0))
    assert "shape (4,)" in succeed("explain", "mac.es", "--sizes", "i=3", "j=4")


def test_explain_a_program():
    Path("layer.es").write_text(LAYER)
    words = ["explain", "layer.es", "--measure", "--svg", "plan.svg"]
    from_sizes = succeed(*words, "--sizes", "i=30", "j=40", "k=50")
    assert "result: float64, shape (30, 50)" in from_sizes
    assert "y[i,k]" in "".join(ElementTree.parse("plan.svg").getroot().itertext())
    from_files = succeed(*words, "a.npy", "b.npy", "gain=2.5")
    assert from_files.partition("limits")[0] == from_sizes.partition("limits")[0]
    assert "shape (30, 7)" in succeed("explain", "layer.es", "a.npy", "--sizes", "k=7")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("run missing.es a.npy", "cannot read missing.es"),
        ("run a.npy b.npy", "a.npy is not UTF-8 text: see line 1"),
        ("run broken.es a.npy", r"broken.es: expected a value.* line 4, column 7:\n  z\[\] = \*"),
        ("run layer.es a.npy b.npy -o out.npy", "unknown name 'gain'"),
        ("run layer.es a.npy b=a.npy gain=1 -o out.npy", "'j' is 40 in 'a' and 30 in 'b'"),
        ("run layer.es a.npy a=b.npy", "'a' is given twice"),
        ("run layer.es a=", "NAME=FILE or NAME=NUMBER"),
        ("run layer.es a.npy b.npy gain=1 --optimize fastest", "no search named 'fastest'"),
        ("explain layer.es --sizes i=2 j=3", "no size for k, which b needs"),
        ("explain layer.es --sizes i=2 j=3 k=4 row=5", "names row"),
        ("explain y[...]=x[...]", "pass x=FILE"),
    ],
)
def test_bad_programs_and_arguments(words, message):
    Path("layer.es").write_text(LAYER)
    Path("broken.es").write_text(LAYER + "z[] = *\n")
    assert re.search(message, fail(*words.split()))
