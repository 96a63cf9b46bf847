"""Einsum trees, against NumPy run node by node."""

import numpy as np
import pytest

import einsmith as es
from support import assert_same, run_python, whole_numbers

SIZES = [2, 3, 4, 2, 3, 5]


def spell(ids):
    return "[" + ",".join(map(str, ids)) + "]"


def random_node(rng, leaves, operands, groups):
    """Returns its text, ids and value. There are few ids, so summed ones are often used again."""
    first = len(operands)
    split = int(rng.integers(1, leaves)) if leaves > 1 and rng.random() < 0.8 else 0
    texts, arguments = [], []
    for count in [split, leaves - split] if split else [leaves]:
        if count == 1 and rng.random() < 0.8:
            ids = rng.integers(len(SIZES), size=rng.integers(4)).tolist()
            text = spell(ids)
            value = whole_numbers([SIZES[n] for n in ids], "int64", rng.integers(1000))
            operands.append(value)
        else:
            text, ids, value = random_node(rng, count, operands, groups)
            text = f"[{text}]"
        texts.append(text)
        arguments += [value, ids]
    if split:
        groups.add(frozenset(range(first, len(operands))))
    known = sorted({n for ids in arguments[1::2] for n in ids})
    kept = [int(n) for n in rng.permutation(known) if rng.random() < 0.7]
    return f"{','.join(texts)}->{spell(kept)}", kept, np.einsum(*arguments, kept)


def groups_of(path, count):
    """The operands under each pair of the path."""
    live, groups = [frozenset([n]) for n in range(count)], set()
    for step in path:
        live.append(frozenset().union(*(live.pop(n) for n in sorted(step, reverse=True))))
        if len(step) == 2:
            groups.add(live[-1])
    return groups


@pytest.mark.parametrize("seed", range(4))
def test_random_trees_keep_their_value_and_order(seed):
    rng = np.random.default_rng(seed)
    for _ in range(50):
        operands, groups = [], set()
        text, _, wanted = random_node(rng, int(rng.integers(1, 8)), operands, groups)
        np.testing.assert_array_equal(es.einsum(text, *operands), wanted, text, strict=True)
        assert groups_of(es.plan(text, *operands).path, len(operands)) == groups, text


def test_a_wasteful_order_is_kept_whatever_optimize_says():
    tree, shapes = "[[0,1],[1,2]->[0,2]],[2,3]->[0,3]", [(64, 8), (8, 512), (512, 4)]
    assert es.plan(tree, *shapes, optimize="optimal").flops == 2 * 64 * 512 * (8 + 4)
    assert es.einsum_path(tree, *shapes)[0] == ["einsum_path", (0, 1), (0, 1)]


@pytest.mark.parametrize(
    "tree",
    [
        "\ufeff [ 0 , 1 ] ,\r\n\t[ 1 , 2 ] -> [ 0 , 2 ]\r\n",
        "[7,001],[1,123456789012345678901234567890]->[007,123456789012345678901234567890]",
    ],
)
def test_trees_as_people_write_them(tree):
    a, b = whole_numbers((2, 3)), whole_numbers((3, 4))
    assert_same(es.einsum(tree, a, b), a @ b)


def test_an_id_has_one_size_even_where_it_is_used_again():
    tree = "[[0,1],[1]->[0]],[0,1]->[1]"
    with pytest.raises(ValueError, match=r"label 1 is [34] in operand [02] and [34] in operand"):
        es.einsum(tree, np.ones((2, 3)), np.ones(3), np.ones((2, 4)))
    narrow = np.ones((2, 3)), np.ones(3), np.ones((2, 1))
    assert_same(es.einsum(tree, *narrow), np.array([6.0]))
    with pytest.raises(ValueError, match="strict"):
        es.einsum(tree, *narrow, strict=True)


def test_malformed_tree_and_wrong_operands():
    with pytest.raises(ValueError, match=r"einsum: expected ',' between operands.* column 6"):
        es.einsum("[0,1][1,2]->[0,2]", np.eye(2), np.eye(2))
    with pytest.raises(ValueError, match="for 2 operands, but the call has 1"):
        es.plan("[0,1],[1,2]->[0,2]", (2, 2))


def test_the_longest_chain_needs_no_deep_stack():
    source = """
        import threading
        count, step = 20_000, np.array([[1, 1], [0, 1]])
        tree = "[" * (count - 1) + "[0,1]"
        tree += "".join(f",[{n},{n + 1}]->[0,{n + 1}]]" for n in range(1, count))
        lists = [x for n in range(count) for x in (step, [n, n + 1])]

        def work():
            print(es.einsum(tree[1:-1], *[step] * count).tolist())
            print(es.einsum(*lists, [0, count]).tolist())

        threading.stack_size(256 << 10)
        threading.Thread(target=work).start()
    """
    assert run_python(source).split("\n") == ["[[1, 20000], [0, 1]]"] * 2 + [""]
