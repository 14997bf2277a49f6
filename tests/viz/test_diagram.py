import gc
import itertools
import weakref
from xml.etree import ElementTree

import numpy as np
import pytest

import minigrad as mg
from minigrad import nn, viz

pytest.importorskip("pygraphviz")
SVG = "{http://www.w3.org/2000/svg}"


def leaf(value, name=None):
    return mg.Tensor(value, requires_grad=True, name=name)


def groups(picture, kind):
    return ElementTree.fromstring(picture._repr_svg_()).findall(f"{SVG}g[@class='{kind}']")


def boxes(picture):
    """Read the drawing back, as {title: {row's label: text}}."""
    return {
        box.find(SVG + "title").text: {row[0].text: row[1].text for row in box.findall(SVG + "g")}
        for box in groups(picture, "box")
    }


def steps(loss, **options):
    return str(viz.graph(loss, **options).stepped())


def test_each_tensor_shows_its_op_value_and_gradient():
    x = leaf(1.0, "x")
    h = 2 * x
    assert boxes(viz.graph(h * h + h, {"h": h})) == {
        "x": {"value": "1", "grad": "10"},
        "h = 2 * x": {"value": "2", "grad": "5"},
        "t1 = h * h": {"value": "4", "grad": "1"},
        "loss = t1 + h": {"value": "6", "grad": "1"},
    }


def test_arrows_lead_from_each_input_to_its_result():
    a, b = leaf(1.0, "a"), leaf(2.0, "b")
    picture = viz.graph(a * b + a)
    names = [title.split()[0] for title in boxes(picture)]
    arrows = {
        (names[int(arrow.get("data-from"))], names[int(arrow.get("data-to"))])
        for arrow in groups(picture, "arrow")
    }
    assert arrows == {("a", "t1"), ("b", "t1"), ("t1", "loss"), ("a", "loss")}


def test_a_model_names_its_parameters_and_their_gradients_match_pytorch(torch):
    model, x, y = nn.MLP(2, 3, 2), np.float32([[1, -2], [0.5, 3]]), [0, 1]
    twin = torch.nn.Sequential(torch.nn.Linear(2, 3), torch.nn.ReLU(), torch.nn.Linear(3, 2))
    twin.load_state_dict({k: torch.tensor(v) for k, v in model.state_dict().items()})
    torch.nn.functional.cross_entropy(twin(torch.tensor(x)), torch.tensor(y)).backward()
    drawn = boxes(viz.graph(nn.cross_entropy(model(x), y), model))
    for name, w in twin.named_parameters():
        assert drawn[name]["shape"] == str(tuple(w.shape))
        shown = drawn[name]["grad"].replace("[", "").replace("]", "").split()
        np.testing.assert_allclose(np.float64(shown), w.grad.ravel(), rtol=5e-3)  # three digits


def test_no_grad_is_read_or_written_and_backward_still_works():
    x = leaf(3.0, "x")
    h = x * x
    h.retain_grad()
    x.grad = 100
    assert boxes(viz.graph(2 * h))["x"]["grad"] == "12"
    assert (x.grad, h.grad) == (100, 0)
    h.backward()
    assert x.grad == 106


def test_the_picture_keeps_no_tensor_alive():
    loss = leaf(1.0) * 2
    picture, reference = viz.graph(loss), weakref.ref(loss)
    del loss
    gc.collect()
    assert reference() is None
    assert len(boxes(picture)) == 2


def test_two_vjps_on_one_line_are_told_apart():
    text = steps(leaf(6.0, "a") / leaf(2.0, "b"))
    assert "a.grad += loss.grad / b    passes on 0.5" in text
    assert "b.grad += -loss.grad * loss / b    passes on -1.5" in text


def test_every_formula_computes_the_gradient_that_backward_finds():
    class Named(np.ndarray):  # lets `z.grad` be evaluated as written
        pass

    a, b = leaf([[1.0, 2.0], [3.0, 5.0]]), leaf([[0.5, 1.0], [2.0, 0.25]])
    for z in a @ b, a / b, a**3, (-2.0) * a, mg.tanh(a), mg.softmax(a, axis=0), mg.stack([a, b]):
        g = np.arange(1.0, z.size + 1).reshape(z.shape)
        scope = {"a": a.data, "b": b.data, "z": z.data.view(Named), "np": np}
        scope["z"].grad = g
        scope["along"] = mg.autograd.shapes.along
        for line in steps(z, names={"a": a, "b": b, "z": z}, gradient=g).splitlines()[2:]:
            name, formula = line.strip().split("    ")[0].split(".grad += ")
            (expected,) = mg.grad(z, [{"a": a, "b": b}[name]], gradient=g)
            np.testing.assert_allclose(eval(formula, scope), expected, err_msg=line)


def test_a_vjp_with_branches_shows_the_one_that_ran():
    x, w = leaf(np.ones((2, 3)), "x"), leaf(np.ones((3, 2)), "w")
    assert "x.grad += t1.grad @ w.swapaxes(-1, -2)" in steps((x @ w).sum())
    assert "x.grad += t1.grad[..., None] * v" in steps((x @ leaf(np.ones(3), "v")).sum())


def test_a_students_own_vjps_are_shown():
    slope = 3

    def looping(g, out, x):
        for _ in range(1):
            g = g * slope
        return g

    def cube(x):
        return x**3

    x = leaf(2.0, "x")
    assert "x.grad += loss.grad * slope * x ** 2    passes on 12" in steps(
        mg.op(lambda g, out, x: g * slope * x**2)(cube)(x)
    )
    assert "x.grad += looping(loss.grad, loss, x)" in steps(mg.op(looping)(cube)(x))
    sourceless = eval("lambda g, out, x: g")
    assert "x.grad += vjp_of_cube(loss.grad, loss, x)" in steps(mg.op(sourceless)(cube)(x))


def test_steps_tell_of_broadcasting_and_of_adding_up():
    b = leaf([1.0, 2.0], "b")
    assert "[3 3], summed from shape (3, 2) to (2,)" in steps((np.ones((3, 2)) + b).sum())
    assert "passes on [1 2]. It had [1 2] already, so now it has [2 4]" in steps((b * b).sum())


def test_constants_have_no_gradient_and_an_input_without_a_vjp_has_zero():
    c, x = leaf([1.0, 0.0], "c"), leaf([2.0, 3.0], "x")
    drawn = boxes(viz.graph(mg.where(c, x, np.array([7.0, 8.0])).sum()))
    assert drawn["c1"] == {"shape": "(2,)", "value": "[7 8]"}
    assert (drawn["c"]["grad"], drawn["x"]["grad"]) == ("0", "[1 0]")


@pytest.mark.parametrize(
    ("values", "text"),
    [
        (np.arange(-2.0, 8), "-2 to 7"),
        (np.full(9, 0.25), "all 0.25"),
        ([1, 2, 3, 4, np.nan, np.nan, -np.inf], "1 to 4, 2 nan, 1 inf"),
        (np.zeros((0, 3)), "empty"),
        (-0.0, "0"),
        (12345.0, "12345"),
    ],
)
def test_values_are_summarised(values, text):
    assert boxes(viz.graph(leaf(values, "x").sum()))["x"]["value"] == text


def test_an_infinite_gradient_is_drawn_without_a_warning():
    assert boxes(viz.graph(mg.sqrt(leaf(0.0, "x"))))["x"]["grad"] == "inf"


def test_a_lone_leaf_is_one_box():
    assert boxes(viz.graph(leaf(2.0, "x"))) == {"x": {"value": "2", "grad": "1"}}


def test_names_never_clash_and_ipythons_are_passed_over():
    a, b, c = leaf(1.0, "t1"), leaf(2.0, "t1"), leaf(3.0)
    drawn = boxes(viz.graph(a * b + c, {"_": c, "_7": c, "c": c, "n": 5}))
    assert set(drawn) == {"t1", "t1#2", "c", "t2 = t1 * t1#2", "loss = t2 + c"}


@pytest.mark.parametrize("name", ["<b>a</b> & b", 'say "x"', r"\N {a|b} $x$", "θ₁", "</script>"])
def test_names_stay_text(name):
    picture = viz.graph(2 * leaf(1.0, name))
    assert name in boxes(picture)
    assert picture.stepped()._repr_html_().count("</script>") == 1


def test_control_characters_in_a_name_leave_the_svg_valid():
    assert "a b c" in boxes(viz.graph(2 * leaf(1.0, "a\nb\0c")))


def test_the_largest_graph_is_drawn_with_no_box_over_another():
    w, h = leaf(0.5), leaf(1.0)
    for _ in range(50):
        h = mg.tanh(h * w)
    spans = []
    for box in groups(viz.graph(h), "box"):
        x, y = map(float, box.get("transform")[len("translate(") : -1].split(","))
        rect = box.find(SVG + "rect")
        spans.append((x, y, x + float(rect.get("width")), y + float(rect.get("height"))))
    assert len(spans) == 102
    for a, b in itertools.combinations(spans, 2):
        assert a[2] < b[0] or b[2] < a[0] or a[3] < b[1] or b[3] < a[1]
    with pytest.raises(ValueError, match=r"has 101 ops.*holds 100 ops.*detach"):
        viz.graph(-h)


def test_a_graph_that_is_too_large_is_refused_before_any_vjp_runs():
    ran = []
    identity = mg.op(lambda g, out, x: ran.append(1) or g)(lambda x: x)
    with pytest.raises(ValueError, match="1,002 inputs"):
        viz.graph(identity(mg.stack([leaf(1.0)] * 1000).sum()))
    assert not ran


def test_what_cannot_be_drawn_says_why():
    w = leaf([1.0, 2.0], "w")
    with pytest.raises(TypeError, match=r"not float.*item"):
        viz.graph(1.0)
    with pytest.raises(ValueError, match="requires_grad=True"):
        viz.graph(mg.Tensor(1.0) * 2)
    with pytest.raises(ValueError, match="gradient="):
        viz.graph(w * w)
    with pytest.raises(TypeError, match="names must be"):
        viz.graph(w.sum(), ["w"])
    loss = (w * w).sum()
    w.data -= 1
    with pytest.raises(RuntimeError, match="'w' was changed after"):
        viz.graph(loss)


def test_save_goes_by_the_suffix_and_refuses_others(tmp_path):
    picture = viz.graph(2 * leaf(1.0, "θ"))
    picture.save(tmp_path / "g.svg")
    picture.save(str(tmp_path / "g.HTML"))
    assert (tmp_path / "g.svg").read_text("utf-8") == picture._repr_svg_()
    assert picture.stepped()._repr_html_() in (tmp_path / "g.HTML").read_text("utf-8")
    with pytest.raises(ValueError, match=r"\.svg or \.html, not as 'g\.png'"):
        picture.save(tmp_path / "g.png")
    assert not (tmp_path / "g.png").exists()


def test_a_graph_on_a_device_is_drawn_the_same(standin):
    def drawn(device):
        model = nn.Linear(2, 8).to(device)
        x = mg.Tensor(np.float32([[1, 2]])).to(device)
        picture = viz.graph((mg.relu(model(x)) ** 2).sum(), model)
        mg.seed(0)
        return boxes(picture)

    assert drawn("cpu") == drawn("cuda")
