"""The picture of a plan that a notebook shows."""

import itertools
from xml.etree import ElementTree

import pytest

import einsmith as es
from einsmith import _picture
from einsmith._units import quantity

SVG = "{http://www.w3.org/2000/svg}"


def read(plan):
    """The lines of each box, once it is clear that the boxes are whole and apart."""
    root = ElementTree.fromstring(plan._repr_svg_())
    groups = root.findall(f"{SVG}g")
    frames = [
        [float(group.find(f"{SVG}rect").get(key)) for key in ("x", "y", "width", "height")]
        for group in groups
    ]
    for x, y, width, height in frames:
        assert 0 <= x <= float(root.get("width")) - width
        assert 0 <= y <= float(root.get("height")) - height
    for a, b in itertools.combinations(frames, 2):
        assert any(a[n] + a[n + 2] < b[n] or b[n] + b[n + 2] < a[n] for n in (0, 1))
    assert len(root.findall(f"{SVG}path")) == len(groups) - 1
    return [[text.text for text in group.findall(f"{SVG}text")] for group in groups]


def chain(count, **options):
    return es.plan(*(x for n in range(count) for x in [(2, 2), [n, n + 1]]), **options)


def test_a_box_for_each_step_and_operand():
    boxes = read(es.plan("ij,jk,kl->il", (10, 20), (20, 30), (30, 2), order="C"))
    assert [box[0][:2] for box in boxes] == ["ou", "x0", "t0", "x1", "x2"]
    assert boxes[0][:4] == ["out[i,l]", "sum[j]", "10 × 2", "800 flop, 2.08 kB"]
    assert boxes[1] == ["x0[i,j]"]


def test_a_bushy_tree():
    boxes = read(chain(16, optimize=[(0, 1)] * 15))
    assert sorted(int(b[0][1:].split("[")[0]) for b in boxes if len(b) == 1) == list(range(16))


def test_a_long_chain_is_cut_short():
    boxes = read(chain(2000, optimize=[(0, n) for n in [1, *range(1998, 0, -1)]]))
    assert len(boxes) == 2 * _picture.MOST_STEPS + 1
    assert any(f"{1999 - _picture.MOST_STEPS} more steps" in box for box in boxes)


@pytest.mark.parametrize(
    ("text", "shapes", "options"),
    [
        ("ij->ji", [(2, 3)], {}),
        ("ij,j", [(2, 0), (0,)], {}),
        ("i->ii", [(3,)], {}),
        (",", [(), ()], {}),
        ("...i,i", [(2, 3, 4), (4,)], {}),
        ("ij,jk,kl", [(4, 4)] * 3, {"slices": "j"}),
    ],
)
def test_odd_plans(text, shapes, options):
    assert read(es.plan(text, *shapes, **options))


def test_a_program_with_a_shared_step_and_two_results():
    program = """
        t[i,k] = sum[j](a[i,j] * b[j,k])
        y[i,l] = sum[k](t[i,k] * c[k,l]) * gain; z[k] = max[i](t[i,k])
        return y, z, t
    """
    plan = es.plan(program, gain=2.0, a=(50, 60), b=(60, 70), c=(70, 80))
    boxes = read(plan)
    assert sum(len(box) > 1 for box in boxes) == len(plan.steps)
    assert {box[0] for box in boxes if len(box) == 1} == {"results", "t[i,k]", "gain", *"abc"}


def test_labels_that_xml_forbids():
    boxes = read(es.plan("字\uffff,\uffff->字", (2, 3), (3,)))
    assert ["x0[字,\ufffd]"] in boxes
    assert _picture.escaped('<a b="&">') == "&lt;a b=&quot;&amp;&quot;&gt;"


@pytest.mark.parametrize(
    ("value", "text"),
    [(0, "0 s"), (4.567e-5, "45.7 us"), (0.9996, "1 s"), (999_999, "1 Ms"), (1e30, "1e+30 s")],
)
def test_quantities(value, text):
    assert quantity(value, "s") == text
