"""The installed `einsmith` command."""

import io
import os
import re
import resource
import signal
import sys
import sysconfig
from pathlib import Path

import numpy as np
import pytest

import einsmith as es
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
        ("run ij,jk a.npy b.npy -o out.npy --dtype f16", "float16 is not supported"),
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
    ],
)
def test_bench(words):
    report = succeed("bench", *words, "--seconds", "0.01")
    assert f"target {es.info()['target']}" in report
    assert re.search(r"einsmith +[0-9.]+ ms.*\nNumPy +[0-9.]+ ms.*\n.*the results agree", report)


def test_info():
    report = succeed("info", env={"EINSMITH_TARGET": "portable8", "EINSMITH_NUM_THREADS": "7"})
    fields = dict(re.findall(r"(\w+): +(.*)", report))
    assert (fields["target"], fields["threads"]) == ("portable8", "7")
    assert fields["cpu"] == es.info()["cpu"].strip()
    assert "avx9000" in fail("info", env={"EINSMITH_TARGET": "avx9000"})


def test_runs_as_a_module():
    done = run_process(sys.executable, "-m", "einsmith", "--version")
    assert done.stdout == f"einsmith {es.__version__}\n"
