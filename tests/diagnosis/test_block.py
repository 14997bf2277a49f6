import gc
import subprocess
import sys
import threading
import tracemalloc
import warnings
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import minigrad as mg
from minigrad import nn, optim
from minigrad.diagnosis import ExplainWarning
from tests.diagnosis.programs import (
    LABELS,
    X,
    assert_silent,
    assert_warns_once,
    classifier,
    descend,
    leaf,
    loss_of,
    regression,
)


def is_watched():
    try:
        with np.errstate(all="ignore"):
            mg.log(mg.Tensor(-1.0))
    except FloatingPointError:
        return True
    return False


@pytest.mark.parametrize("error", [ValueError, KeyboardInterrupt, SystemExit])
def test_the_watch_ends_after_an_exception(error):
    with pytest.raises(error), mg.explain():
        assert is_watched()
        raise error
    assert not is_watched()


def test_the_watch_ends_when_a_closing_warning_is_an_error():
    w, unused = leaf([0.0, 0.0, 0.0]), leaf(0.0)
    with warnings.catch_warnings(action="error"), pytest.raises(ExplainWarning), mg.explain():
        descend(optim.SGD([w, unused], lr=0.1), loss_of(w))
    assert not is_watched()


def test_a_step_that_was_bound_before_the_block_is_watched():
    w, opt = regression()
    step = opt.step

    def program():
        for _ in range(2):
            loss_of(w).backward()
            step()  # here

    assert_warns_once(program, "not zeroed")


def test_inner_block_neither_ends_the_watch_nor_repeats_a_warning():
    def program():
        w, opt = regression()
        for _ in range(4):
            with mg.explain():
                loss_of(w).backward()
                opt.step()  # here
            assert is_watched()

    assert_warns_once(program, "not zeroed")
    assert not is_watched()


def test_one_object_may_be_entered_again_inside_itself_and_in_other_threads():
    block = mg.explain()
    for _ in range(2):
        with block, ThreadPoolExecutor(2) as pool:
            with block:
                assert is_watched()
            assert all(pool.map(lambda _: block(is_watched)(), range(20)))
            assert is_watched()
        assert not is_watched()


def test_watch_goes_on_after_a_caught_error():
    with mg.explain():
        with pytest.raises(FloatingPointError):
            mg.sqrt(leaf(0.0)).backward()
        with pytest.raises(optim.NaNLoss):
            regression()[1].backward_step(lambda: mg.log(leaf(-1.0)))
        assert is_watched()


def test_only_the_entering_thread_is_watched():
    with mg.explain(), ThreadPoolExecutor(1) as pool:
        assert not pool.submit(is_watched).result()
        assert is_watched()


def test_blocks_in_two_threads_may_overlap():
    entered, left = threading.Event(), threading.Event()

    def other():
        with mg.explain():
            entered.set()
            assert left.wait(30)
            return is_watched()

    with ThreadPoolExecutor(1) as pool:
        with mg.explain():
            result = pool.submit(other)
            assert entered.wait(30)
        left.set()
        assert not is_watched()
        assert result.result()


def test_many_threads_entering_and_leaving_are_each_watched():
    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(lambda _: mg.explain()(is_watched)(), range(400)))
        assert not any(pool.map(lambda _: is_watched(), range(20)))


def test_watching_changes_no_result():
    def train():
        mg.seed(1)
        model, opt = classifier()
        for _ in range(5):
            descend(opt, nn.cross_entropy(model(X), LABELS))
        return model.state_dict()

    np.testing.assert_equal(mg.explain()(train)(), train())


def test_higher_derivatives_are_silent():
    assert_silent(lambda: mg.gradcheck(lambda x: mg.softmax(x @ x.T).std(), X[:3]))
    assert_silent(lambda: mg.hessian(lambda x: (x[:, None] - x).norm(), X[0]))


def test_block_keeps_no_graph_model_or_optimizer_alive():
    classifier()[1].step()  # compile first: the compiler's own cycles hold the caller's frames
    gc.disable()
    try:
        with mg.explain():
            model, opt = classifier()
            hidden = mg.sigmoid(model(X))
            descend(opt, hidden.sum())
            refs = list(map(weakref.ref, (hidden, model, opt, opt["0"], opt["0"].param)))
            del model, opt, hidden
            assert [ref() for ref in refs] == [None] * 5
    finally:
        gc.enable()


def test_memory_stays_flat_over_a_long_loop():
    w, opt = regression()

    def held_after(steps):
        for _ in range(steps):
            descend(opt, loss_of(mg.softmax(w + leaf(0.1))))
        sys._clear_type_cache()  # it fills slowly with the names of methods that NumPy looks up
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    with mg.explain():
        held_after(5)
        tracemalloc.start()
        try:
            before, after = held_after(100), held_after(300)
        finally:
            tracemalloc.stop()
    assert after - before < 300 * 8  # less than one pointer a step


def test_tensors_on_a_gpu_are_watched(standin):
    def program():
        model = nn.MLP(3, 4, 2).to("cuda")
        x = mg.Tensor(X, dtype=np.float32).to("cuda")
        nn.cross_entropy(mg.softmax(model(x)), LABELS).backward()  # here
        with pytest.raises(FloatingPointError, match="sqrt made the gradient inf"):
            mg.sqrt(0 * model(x)).sum().backward()

    assert_warns_once(program, "probabilities")


def run_python(tmp_path, source):
    (tmp_path / "train.py").write_text(source)
    command = [sys.executable, "train.py"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    return done.stdout + done.stderr


def test_script_with_a_block_inside_its_loop_prints_a_warning_once(tmp_path):
    output = run_python(
        tmp_path,
        "import minigrad as mg\n"
        "for _ in range(5):\n"
        "    with mg.explain():\n"
        "        mg.Tensor([[1], [2]]) - [1, 2]\n",
    )
    assert output.count("ExplainWarning") == 1
    assert "train.py, line 4" in output


def test_script_that_runs_the_same_fault_twice_warns_twice(tmp_path):
    output = run_python(
        tmp_path,
        "import minigrad as mg\n"
        "table = mg.explain()(lambda: mg.Tensor([[1], [2]]) - [1, 2])\n"
        "table()\n"
        "table()\n",
    )
    assert output.count("ExplainWarning") == 2
