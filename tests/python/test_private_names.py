"""PyTorch's private names are in one module, and every feature survives their loss."""

import ast
import re

import einsmith as es
from support import HERE, ROOT, run_python

PACKAGE = ROOT / "python" / "einsmith"
# Those of PyTorch's internals that have no underscore.
INTERNALS = {"node", "hint", "python_kernel_name", "FuncTorchDynamicLayerFrontMode"}
# Private names of einsmith's own, and of libraries other than PyTorch.
OURS = ("_native", "_adapters", "_foreign", "_path", "_constants", "plan", "program", "self")
OUR_METHODS = {"_replace", *dir(es.sparse.BlockTensor)}


def is_private(name):
    return (name.startswith("_") and not name.endswith("__")) or name in INTERNALS


def private_names_in(source, is_adapter):
    """In the adapter any object may be PyTorch's. Elsewhere, what begins with `torch` is."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Attribute) and is_private(node.attr):
            path = ast.unparse(node)
            owner = path.split(".")[0]
            is_ours = owner in OURS or owner == "einsmith" or node.attr in OUR_METHODS
            if owner == "torch" or (is_adapter and not is_ours):
                yield path
        elif isinstance(node, ast.Import | ast.ImportFrom):
            paths = [f"{getattr(node, 'module', '')}.{one.name}".strip(".") for one in node.names]
            yield from (path for path in paths if re.match(r"(torch|functorch)\b.*\._", path))
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            yield from re.findall(r"(?<![\w.])torch(?:\.\w+)*\._\w+", node.value)


def test_the_search_finds_each_way_to_use_one():
    source = """
from torch._C import x
import torch.fx._utils
torch._C.y(), tensor._is_zerotensor(), size.node, import_module("torch._dynamo")
"""
    assert len(set(private_names_in(source, True))) == 6


def test_only_one_module_uses_them():
    found = {
        str(file.relative_to(PACKAGE)): sorted(names)
        for file in PACKAGE.rglob("*.py")
        if (names := set(private_names_in(file.read_text(), file.parent.name == "_torch")))
    }
    found.pop("_torch/private.py")
    # The hooks only wait for these to be imported.
    assert found == {"_hooks.py": ["torch._dynamo", "torch._inductor"]}


def test_the_native_module_uses_none():
    pattern = r'(?:attr\(|attribute<|call_method<)"(_[a-z]\w*[a-z])"'
    files = sorted((ROOT / "python" / "src" / "arrays").glob("t*.cpp"))
    assert files
    assert [name for file in files for name in re.findall(pattern, file.read_text())] == []


def test_every_feature_works_without_them():
    source = """
        import without_private_names
        without_private_names.check()
    """
    assert run_python(source, env={"PYTHONPATH": str(HERE)}) == ""
