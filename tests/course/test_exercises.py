"""What must hold for every exercise. They are found by name, so a new one is tested at once."""

import pytest

from minigrad.course import checking
from tests.course import slicing
from tests.course.running import LESSONS

EXERCISES = checking.exercises()
SEEDS = range(2)

#: Where many results are right, the trial judges an answer and never looks at the solution.
JUDGED_BY_THE_TRIAL = ["beat_the_mlp"]

each_exercise = pytest.mark.parametrize("exercise", EXERCISES.values(), ids=list(EXERCISES))
each_slip = pytest.mark.parametrize(
    ("exercise", "hint"),
    [
        pytest.param(exercise, hint, id=f"{name}-{i}")
        for name, exercise in EXERCISES.items()
        for i, hint in enumerate(exercise.slips)
    ],
)


@pytest.fixture(scope="module")
def lessons():
    return [pytest.importorskip("jupytext").read(lesson).cells for lesson in LESSONS]


@pytest.mark.parametrize("name", [name for name in EXERCISES if name not in JUDGED_BY_THE_TRIAL])
def test_the_solution_agrees_with_the_one_that_the_lesson_shows(name, lessons):
    (code,) = filter(None, (slicing.answer_to(name, cells) for cells in lessons))
    exec(code, scope := {})
    for seed in SEEDS:
        verdict = checking.judge(EXERCISES[name], scope["answer"], seed)
        assert verdict, verdict.finding


@pytest.mark.parametrize("name", JUDGED_BY_THE_TRIAL)
def test_the_solution_passes_a_trial_that_judges_for_itself(name):
    for seed in SEEDS:
        verdict = checking.judge(EXERCISES[name], EXERCISES[name].solution, seed)
        assert verdict, verdict.finding


@each_slip
def test_a_known_slip_fails_with_its_own_hint(exercise, hint):
    for seed in SEEDS:
        verdict = checking.judge(exercise, exercise.slips[hint], seed)
        assert not verdict
        assert hint in (verdict.hint or verdict.finding)


@each_exercise
@pytest.mark.parametrize("answer", [..., None, "text", 3.0, lambda *args, **kwargs: None])
def test_an_answer_of_the_wrong_kind_fails_without_raising(exercise, answer):
    verdict = checking.judge(exercise, answer, seed=0)
    assert not verdict
    assert verdict.finding
