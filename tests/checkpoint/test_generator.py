"""When `mg.load` restores the random generator, and when it leaves it alone."""

import pytest

import minigrad as mg
from tests.checkpoint import runs

pytestmark = pytest.mark.filterwarnings("error:mg.load")


def position():
    return mg.random.generator.bit_generator.state


@pytest.mark.parametrize(
    ("optimizer", "saved", "loaded", "options", "restored"),
    [
        ("adam", "model optimizer", "", {}, False),
        ("adam", "model", "", {}, False),
        ("adam", "model optimizer", "model", {}, False),
        ("adam", "model", "model", {"strict": False}, False),
        ("adam", "model optimizer", "model optimizer", {}, True),
        ("adam", "model optimizer", "optimizer", {}, True),
        ("sgd", "model scheduler", "scheduler", {}, True),
        # Plain SGD has no buffers, so the weights alone are enough to continue its run.
        ("sgd", "model", "model", {}, True),
        ("sgd", "model optimizer", "model", {}, True),
        ("adam", "model optimizer", "", {"random": True}, True),
        ("adam", "model optimizer", "model", {"random": True}, True),
        ("adam", "model optimizer", "model optimizer", {"random": False}, False),
        ("sgd", "model", "model", {"random": False}, False),
    ],
)
def test_the_generator_is_restored_when_the_run_can_continue(
    tmp_path, optimizer, saved, loaded, options, restored
):
    run = runs.train(runs.build(optimizer), 1)
    mg.save(tmp_path / "run", **{part: run[part] for part in saved.split()})
    at_saving = position()
    other = runs.build(optimizer)
    at_loading = position()
    mg.load(tmp_path / "run", **{part: other[part] for part in loaded.split()}, **options)
    assert at_saving != at_loading and position() == (at_saving if restored else at_loading)


def test_evaluating_the_best_model_during_a_run_does_not_change_the_run(tmp_path):
    def train(evaluate):
        mg.seed(0)
        run, best = runs.train(runs.build("adam"), 2), runs.build("adam")["model"]
        mg.save(tmp_path / "best", **run, extra={"accuracy": 0.5})
        for _ in range(3):
            runs.train(run, 2)
            if evaluate:
                assert mg.load(tmp_path / "best")["accuracy"] == 0.5
                mg.load(tmp_path / "best", model=best)
        return runs.snapshot(run)

    assert train(evaluate=True) == train(evaluate=False)


def test_loading_weights_in_a_loop_warns_unless_random_is_given(tmp_path):
    path, run = tmp_path / "best", runs.build("sgd")
    mg.save(path, model=run["model"])
    for options in ({}, {"random": False}, {"random": True}):
        mg.load(path, model=runs.train(run, 1)["model"], **options)
    mg.load(path, model=run["model"])  # no number was drawn since the last load
    with pytest.warns(UserWarning, match="will repeat.*random=False") as caught:
        mg.load(path, model=runs.train(run, 1)["model"])
    assert caught[0].filename == __file__
