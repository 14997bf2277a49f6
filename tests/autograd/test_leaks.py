"""A backward pass warns if values that left the graph went into its loss, and only then.

Each program runs as a script with no source file, as a function, and as a notebook cell.
"""

import ast
import gc
import linecache
import math
import textwrap
import threading
import warnings
import weakref

import numpy as np
import pytest

import minigrad as mg
from minigrad.autograd import leaks
from minigrad.autograd.leaks import LostGradientWarning
from tests.course.running import execute

LOST_TERMS = [
    "(np.r_[0.0, w] ** 2).sum()",
    "np.mean([w[0], w[1]])",
    "np.sum([t * t for t in w])",
    "np.array([w[0], w[1]]).max()",
    "X.dot(w).sum()",
    "(np.ma.array(X) * w).sum()",
    "np.random.normal(w, 1, w.shape).sum()",
    "np.full(2, w[0]).sum()",
    "np.vectorize(math.exp)(w).sum()",
    "math.exp(w[0])",
    "np.append(np.asarray(w), 0).sum()",
    "float(w[0]) if len(X) else 0",
    "sum(float(t) for t in w)",
    "sum([float(t) for t in w if t > 0])",
    "{k: float(w[k]) for k in (0, 1)}[0]",
    "mg.Tensor(2 * w).sum()",
]

WARNS = [
    """
    def add_noise(total):
        total += np.random.normal(w, 1)  # here
    noise = np.zeros(2)
    add_noise(noise)
    (noise * w).sum().backward()
    """,
    """
    def penalty(x):
        x = np.asarray(x)  # here
        return (x**2).sum()
    (w.sum() + penalty(w)).backward()
    """,
    """
    noise = np.random.normal(w, 1)  # here
    scaled = 2 * noise
    loss = (scaled * w).sum()
    print(float(loss))
    loss.backward()
    """,
    """
    def sample(mean):
        return np.random.normal(mean, 1)  # here
    def penalty():
        z = sample(w)
        return (z**2).sum(), 0
    extra, _ = penalty()
    mg.grad(w.sum() + extra, [w])
    """,
    """
    padded = np.zeros(3)
    padded[1:] = w  # here
    (w.sum() + padded.sum()).backward()
    """,
    """
    padded = np.zeros(2)
    for i in range(2):
        padded[i] += float(w[i])  # here
    (w.sum() + padded.sum()).backward()
    """,
    """
    terms = []
    for i in range(2):
        terms.append(math.exp(w[i]) if i else 0)  # here
    loss = w.sum()
    for term in terms:
        loss += term
    loss.backward()
    """,
    """
    if len(X):
        extra = float(w[0])  # here
    else:
        extra = 0
    (w.sum() + extra).backward()
    """,
    """
    for _ in range(5):
        opt.backward_step(lambda: w.sum() + X.dot(w).sum())  # here
    """,
    """
    noise = np.random.normal(w, 1)  # here
    opt.backward_step(lambda: (w * noise).sum())
    """,
    """
    def train(z):
        (w * z).sum().backward()
    noise = np.random.normal(w, 1)  # here
    train(noise)
    """,
    """
    def train():
        (w * noise).sum().backward()
    noise = np.random.normal(w, 1)  # here
    train()
    """,
    """
    class Model(mg.nn.Module):
        def forward(self, x):
            self.extra = np.mean([x[0], x[1]])  # here
            return 2 * x
    model = Model()
    (model(w).sum() + model.extra).backward()
    """,
    """
    class Trainer:
        def draw(self):
            self.noise = np.random.normal(w, 1)  # here
        def train(self):
            (w * self.noise).sum().backward()
    trainer = Trainer()
    trainer.draw()
    trainer.train()
    """,
    """
    first, second = (w * w).sum(), w.sum() + float(w[0])  # here
    first.backward()
    second.backward()
    """,
    """
    extra = math.exp(w[0])  # here
    (slope,) = mg.grad((w * w).sum(), w, create_graph=True)
    (slope.sum() + extra).backward()
    """,
    """
    def fill(out):
        out[:] = w  # here
    values = np.zeros(2)
    fill(values)
    (w * values).sum().backward()
    """,
    """
    class Model:
        def forward(self):
            hidden = 2 * w
            self.extra = np.mean([hidden[0], hidden[1]])  # here
            return hidden
        def loss(self):
            return self.forward().sum() + self.extra
    Model().loss().backward()
    """,
    """
    def noisy_loss():
        return (w * noise).sum()
    for _ in range(3):
        noise = np.random.normal(w, 1)  # here
        noisy_loss().backward()
    """,
    """
    def update(loss):
        (loss / 2).backward()
    def scaled(loss):
        update(3 * loss)
    update(w.sum() + float(w[0]))  # here
    loss = w.sum() + float(w[0])  # here
    scaled(loss)
    """,
    "mg.jacobian(lambda x: x * np.asarray(x), [1.0, 2.0])  # here",
    "mg.grad(mg.Tensor(1.0) * float(w[0]), w)  # here",
    """
    with np.errstate(all="ignore"):
        try:
            loss = w.sum() + (
                np.r_[0.0, w]  # here
            ).sum()
        finally:
            log.append(1)
    loss.backward()
    """,
]

SILENT = [
    """
    def numbers(things):
        found = []
        for x in things:
            found.append(mg.Tensor(x).numpy())
        return found
    def compare(found):
        found = numbers(found)
    def step(y):
        ((w - y) ** 2).sum().backward()
    y = [1.0, 2.0]
    step(y)
    things = [w]
    compare(things)
    things[:] = y  # as when a new list is given the address of a list that was freed
    step(things)
    """,
    """
    def show(x):
        x = np.asarray(x)
        print(x)
    show(w)
    ((w - 1) ** 2).sum().backward()
    """,
    """
    def show(x):
        x = np.asarray(x)
        print(x)
    hidden = X @ w
    show(hidden)
    (hidden - 1).sum().backward()
    """,
    "(w + w.data + w.numpy() + w[0].item() + w.detach()).sum().backward()",
    """
    with mg.no_grad():
        target = np.asarray(w * 2)
    ((w - target) ** 2).sum().backward()
    """,
    """
    for _ in range(3):
        log.append(np.array(w)); print(np.asarray(w))
        before = np.array(w)
        loss = ((X @ w - 1) ** 2).mean()
        log.append(float(loss))
        (loss / 2).backward()
        opt.step()
        loss = float(loss)
        print(np.abs(np.array(w) - before).max(), loss)
    """,
    """
    correct, stats = 0, {}
    for _ in range(3):
        scores = X * w
        correct += (np.asarray(scores).argmax(1) == [0, 1]).sum()
        stats["spread"] = float(scores.std())
        print(f"{scores.sum():.2f} {scores}", "%.2f" % scores.sum())
        fit, penalty = mg.nn.cross_entropy(scores, [0, 1]), (w * w).sum()
        log.append((float(fit), float(penalty)))
        if math.isnan(fit) or float(fit) < 0:
            break
        (fit + 0.1 * penalty).backward()
    """,
    """
    scores = X * w
    labels, mask = np.argmax(np.asarray(scores), axis=1), np.asarray(scores) > 0
    mg.nn.cross_entropy(scores * mask / np.asarray(w).size, labels).backward()
    """,
    """
    for _ in range(3):
        ((w - 1) ** 2).sum().backward()
        w = mg.Tensor(np.asarray(w) - 0.1 * w.grad, requires_grad=True)
    """,
    """
    for _ in range(3):
        ((w.data * w - 1) ** 2).sum().backward()
        w.data = np.asarray(w) - 0.1 * w.grad
    """,
    """
    def step(history, previous):
        loss = ((w - 1) ** 2).sum()
        history.append(float(loss))
        loss.backward()
        return float(loss), np.array(w)
    previous = None
    for _ in range(3):
        loss, previous = step(log, previous)
        log.append(np.array(w))
    """,
    """
    total = 0
    for _ in range(3):
        total += float(opt.backward_step(lambda: ((w - 1) ** 2).sum()))
        print(np.array(w), opt.backward_step(lambda: ((w - 1) ** 2).sum()))
    """,
    """
    class Meter:
        sum = 0
        def update(self, value):
            self.sum += float(value)
    meter = Meter()
    for _ in range(3):
        meter.update((w * 3).sum())
        loss = (w * 2).sum()
        meter.update(loss)
        loss.backward()
    """,
    """
    def evaluate():
        return float(((w - 1) ** 2).sum())
    for _ in range(3):
        loss = evaluate()
        loss, shown = ((w - 1) ** 2).sum(), float(w[0])
        loss.backward()
    """,
    """
    layer = mg.nn.Linear(2, 2)
    layer.register_forward_hook(lambda module, inputs, output: log.append(np.asarray(output)))
    layer.register_forward_hook(lambda module, inputs, output: print(np.asarray(output)))
    for _ in range(3):
        (2 * layer(X)).sum().backward()
    """,
    """
    for _ in range(3):
        mean = np.append(np.asarray(w), 0).mean()
        opt.backward_step(lambda: (np.eye(2) @ w).mean())
    """,
    """
    def update(scores, history):
        (scores * 2).sum().backward()
        return float(scores.sum())
    for _ in range(3):
        log.append(np.array(w))
        log.append(update(X * w, log))
    """,
    "(w * np.asarray(mg.Tensor([1.0, 2.0]))).sum().backward()",
]


def variables():
    w = mg.Tensor([1.0, 2.0], requires_grad=True)
    opt = mg.optim.SGD([w], lr=0.01)
    opt.step()  # importing Numba makes Python forget which warnings it has shown
    return {"w": w, "opt": opt, "X": np.eye(2), "log": [], "np": np, "mg": mg, "math": math}


def run_as_ipython_does(cell, names):
    file = f"<cell {hash(cell)}>"
    linecache.cache[file] = len(cell), None, cell.splitlines(keepends=True), file
    names["get_ipython"] = None
    for statement in ast.parse(cell).body:
        exec(compile(ast.Module([statement], []), file, "exec"), names)


def warned_lines(*cells, names=None, as_notebook=False):
    """Run the cells under Python's default filter, and return the line of each warning."""
    names = names or variables()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("default")
        for cell in cells:
            if as_notebook:
                run_as_ipython_does(cell, names)
            else:
                exec(compile(cell, "<cell>", "exec"), names)
    assert {w.category for w in caught} <= {LostGradientWarning}
    return [w.lineno for w in caught]


@pytest.fixture(params=["script", "function", "notebook"])
def assert_warns_where_marked(request):
    def check(program):
        program = textwrap.dedent(program)
        if request.param == "function":
            program = f"def f(w, opt, log):\n{textwrap.indent(program, '    ')}\nf(w, opt, log)"
        marked = [i for i, line in enumerate(program.splitlines(), 1) if line.endswith("# here")]
        assert warned_lines(program, as_notebook=request.param == "notebook") == marked

    return check


@pytest.mark.parametrize("term", LOST_TERMS)
@pytest.mark.parametrize("loss", ["w.sum() + ({})", "({}) + w.sum()"])
def test_a_term_that_lost_its_gradient_is_reported(assert_warns_where_marked, loss, term):
    assert_warns_where_marked(f"loss = {loss.format(term)}  # here\nloss.backward()")


@pytest.mark.parametrize("program", WARNS, ids=range(len(WARNS)))
def test_values_are_followed_into_the_loss(assert_warns_where_marked, program):
    assert_warns_where_marked(program)


@pytest.mark.parametrize("program", SILENT, ids=range(len(SILENT)))
def test_values_that_stay_out_of_the_loss_are_not_reported(assert_warns_where_marked, program):
    assert_warns_where_marked(program)


def test_a_loop_warns_once_and_a_cell_at_every_run():
    define = "def train():\n    for _ in range(20):\n        (w.sum() + float(w[0])).backward()"
    mended = define.replace("float(w[0])", "w[0]")
    assert warned_lines(define, "train()", "train()", mended, "train()") == [3, 3]


def test_values_are_followed_from_one_cell_into_the_next():
    assert warned_lines("loss = float(w[0]) + w.sum()", "loss.backward()") == [1]
    assert warned_lines("z = np.random.normal(w, 1)", "(z * w).sum().backward()") == [1]
    for first in ("z = np.random.normal(w, 1)", "z = float(w[0])", "z = np.mean([w[0]]) * w"):
        assert warned_lines(first, "loss = (z * w).sum()", "loss.backward()") == [1]
    assert warned_lines("h = 2 * w", "z = np.array(h)", "loss = 3 * h[0]", "loss.backward()") == []
    assert warned_lines("start = np.array(w)", "(2 * w).sum().backward()") == []


@pytest.mark.notebook
def test_a_real_kernel_warns_at_each_run_of_a_cell_and_not_once_it_is_mended(tmp_path):
    nbformat = pytest.importorskip("nbformat")
    start = "import numpy as np, minigrad as mg\nw = mg.Tensor([1.0, 2.0], requires_grad=True)"
    faulty = "z = np.random.normal(w, 1)\n%precision 3\nz = 2 * z\nloss = z @ w\nloss.backward()"
    mended = faulty.replace("(w, 1)", "(0, 1) + w") + "\nnp.asarray(w)"
    cells = list(map(nbformat.v4.new_code_cell, [start, faulty, faulty, mended, mended]))
    notebook = execute(nbformat.v4.new_notebook(cells=cells), tmp_path)
    counts = [str(cell.outputs).count("LostGradientWarning") for cell in notebook.cells]
    assert counts == [0, 1, 1, 0, 0]


def test_the_warning_shows_the_line_and_comes_before_any_gradient_changes():
    w = variables()["w"]
    loss = w.sum() + math.exp(w[0])
    with pytest.raises(
        LostGradientWarning, match=r"loss = w.sum\(\) \+ math.exp\(w\[0\]\)\n.*\n.*item"
    ):
        loss.backward()
    assert not w.grad.any()


def test_a_leak_inside_another_library_is_reported_at_the_callers_line():
    names = variables() | {"pd": pytest.importorskip("pandas")}
    assert warned_lines("\n(w.sum() + (pd.DataFrame(X) @ w).sum()).backward()", names=names) == [2]


def test_plotting_in_the_forward_pass_is_not_reported():
    axes = pytest.importorskip("matplotlib.figure").Figure().add_subplot()
    cells = "h = 2 * w", "lines = axes.plot(h, w), axes.hist(h)", "(3 * h).sum().backward()"
    assert warned_lines(*cells, names=variables() | {"axes": axes}) == []


def test_each_thread_hears_only_of_its_own_leaks():
    w, found = variables()["w"], []

    def look():
        found.append(np.array(w))
        found.append(warned_lines("(w.sum() + float(w[0])).backward()"))

    hidden, other = 2 * w, threading.Thread(target=look)
    other.start()
    other.join()
    (3 * hidden).sum().backward()
    assert found[1] == [1]


def test_following_a_leak_keeps_no_graph_alive():
    def record(log, t):
        log.append(np.array(t))

    hidden = 2 * variables()["w"]
    reference = weakref.ref(hidden)
    record([], hidden)
    hidden.sum().backward()
    del hidden
    assert reference() is None


def test_a_leak_keeps_no_graph_alive_and_leaks_do_not_pile_up():
    names = variables()
    names["h"] = 2 * names["w"]
    reference = weakref.ref(names["h"])
    warned_lines(*["log.append(np.array(h))"] * 300, "del h", names=names)
    gc.collect()
    assert reference() is None
    assert len(leaks.thread.leaks) <= 100
    warned_lines(*["w.sum().backward()"] * 2, names=names)
    assert not leaks.thread.leaks
