"""The examples in the README and the docs, and the type stubs, are true."""

import ast
import doctest
import inspect
import os
import re
import sys
import sysconfig

import pytest

import einsmith as es
from support import ROOT, run_process

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


# test_jax.py runs those of jax.md, in a process of their own.
WITH_EXAMPLES = [page for page in PAGES if blocks(page, "pycon") and page.name != "jax.md"]


@pytest.mark.filterwarnings("ignore:`torch.jit.script`")  # PyTorch's forward mode uses it
@pytest.mark.parametrize("page", WITH_EXAMPLES, ids=lambda p: p.name)
def test_python_examples(page):
    text = "\n".join(blocks(page, "pycon"))
    test = doctest.DocTestParser().get_doctest(text, {}, page.name, str(page), 0)
    results = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(test)
    assert results.attempted > 0
    assert results.failed == 0


def test_command_line_examples(tmp_path, monkeypatch):
    monkeypatch.delenv("OPENBLAS_CORETYPE", raising=False)  # `bench` would add a line about it
    path = {"PATH": sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"]}
    transcript = "".join(blocks(ROOT / "docs/command.md", "console"))
    examples = re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", transcript, re.MULTILINE)
    assert examples
    for command, shown in examples:
        done = run_process("sh", "-c", command, env=path, cwd=tmp_path)
        printed = done.stdout + done.stderr
        assert doctest.OutputChecker().check_output(shown, printed, doctest.ELLIPSIS), printed


@pytest.mark.parametrize(
    ("page", "source"),
    [
        ("blas.md", "tests/cpp/blas/interface_test.cpp"),
        ("block-sparse.md", "tests/cpp/ops/block_tensor_test.cpp"),
        ("cpp.md", "tests/cpp/api/manual_test.cpp"),
        ("operations.md", "tests/cpp/ops/labelled_test.cpp"),
        ("ops.md", "tests/cpp/ops/aten_test.cpp"),
        ("queues.md", "tests/cpp/queue/queue_test.cpp"),
        ("random.md", "tests/cpp/ops/random_test.cpp"),
        ("sparse.md", "tests/cpp/ops/sparse_test.cpp"),
        ("virtual-tensors.md", "examples/dequantise/dequantise.cpp"),
    ],
)
def test_cpp_examples_are_among_the_compiled_tests(page, source):
    def lines(text):
        return {line.strip() for line in text.splitlines()}

    shown = lines("".join(blocks(ROOT / "docs" / page, "cpp")))
    assert shown
    assert shown - lines((ROOT / source).read_text()) == set()


@pytest.mark.parametrize("page", PAGES, ids=lambda p: p.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*[](][^`\n]*`", "", page.read_text(), flags=re.DOTALL)
    for file, anchor in re.findall(r"\]\((?!https?:)([\w./-]*)#?([\w-]*)\)", prose):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_demo():
    done = run_process(sys.executable, ROOT / "examples/demo.py")
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.count("the results agree") == 2


def stubs_of(module):
    stubs = ast.parse((ROOT / f"python/einsmith/_native/{module}.pyi").read_text())
    return {node.name: node for node in stubs.body if hasattr(node, "body")}


def public(names):
    return {name for name in names if name[0] != "_"}


def parameter_names(function):
    """nanobind's functions have them only in their docstrings."""
    if not inspect.isbuiltin(function):
        return re.findall(r"[( ](\w+): ", function.__doc__.splitlines()[0])
    parameters = inspect.signature(function).parameters.values()
    return [one.name for one in parameters if one.kind is not one.VAR_POSITIONAL]


@pytest.mark.parametrize("module", ["ops", "random", "sparse"])
def test_type_stubs_match_the_libraries(module):
    declared, native = stubs_of(module), getattr(es._native, module)
    assert public(declared) == {n for n in public(dir(native)) if callable(getattr(native, n))}
    for name in public(declared):
        if isinstance(declared[name], ast.ClassDef):
            members = (node.name for node in declared[name].body)
            assert public(members) == public(dir(getattr(native, name)))
        else:
            arguments = declared[name].args
            names = [one.arg for one in (*arguments.args, *arguments.kwonlyargs)]
            assert names == parameter_names(getattr(native, name)), name


def test_type_stubs_match_the_module():
    declared = stubs_of("__init__")
    native = {name for name in es.__all__ if callable(getattr(es._native, name, None))}
    assert public(declared) == native
    members = {node.name for node in declared["Plan"].body if node.name[0] != "_"}
    assert members == {name for name in dir(es.Plan) if name[0] != "_"}
    assert [node.target.id for node in declared["_Info"].body] == list(es.info())
