"""`check` as a student meets it."""

import contextlib
import dataclasses
import io

import numpy as np
import pytest

import minigrad as mg
from minigrad import nn
from minigrad.course import check, checking


def right(f, x, h):
    return (f(x + h) - f(x - h)) / (2 * h)


@pytest.fixture
def said(capsys):
    """Check an answer that must fail, and return what was printed as one line."""

    def said(answer):
        assert not check("central_difference", answer)
        return " ".join(capsys.readouterr().out.split())

    return said


def test_a_right_answer_gets_one_line_and_a_true_result(capsys):
    assert check("central_difference", right)
    assert capsys.readouterr() == ("central_difference: correct.\n", "")


def test_a_wrong_answer_is_shown_both_numbers_and_the_general_hint(said):
    text = said(lambda f, x, h: 42)
    assert "expected" in text and "but got 42." in text
    assert "Hint: A slope is a rise over a run." in text


@pytest.mark.parametrize(
    ("encoding", "mu"),
    [("utf-8", "μ"), ("cp1252", r"\N{GREEK SMALL LETTER MU}"), ("ascii", "LETTER MU}")],
)
def test_a_hint_is_printed_in_any_encoding(encoding, mu):
    with contextlib.redirect_stdout(io.TextIOWrapper(io.BytesIO(), encoding)) as output:
        assert not check("critical_rate", lambda curvatures, momentum: 0.0)
    output.seek(0)
    assert mu in output.read()


def test_each_call_draws_new_inputs(capsys):
    seen = set()

    def spy(f, x, h):
        seen.add((x, h))
        return right(f, x, h)

    for _ in range(5):
        mg.seed(0)
        check("central_difference", spy)
    assert len(seen) > 2


@pytest.mark.parametrize("then", [lambda: 1.0, lambda: 1 / 0])
def test_the_generator_is_left_as_it_was(said, then):
    def meddler(f, x, h):
        mg.seed(5)
        return then()

    mg.seed(1)
    expected = nn.Linear(3, 3).weight.data
    mg.seed(1)
    said(meddler)
    assert np.array_equal(nn.Linear(3, 3).weight.data, expected)


def test_an_error_is_reported_with_the_students_line_and_no_traceback(said):
    def broken(f, x, h):
        return mg.Tensor([x]).reshape(7)

    text = said(broken)
    assert "raised ValueError" in text and "The line was: return mg.Tensor([x]).reshape(7)" in text
    assert "Traceback" not in text


def test_interrupting_an_endless_answer_still_works():
    def interrupted(f, x, h):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        check("central_difference", interrupted)


def blank(f, x, h):
    raise NotImplementedError


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        (blank, "still a blank"),
        (..., "still a blank"),
        (lambda f, x, h: ..., "still a blank"),
        (lambda f, x, h: None, "Is a return missing?"),
        (lambda f, x, h: "1.5", "expected numbers but got '1.5'"),
        (lambda f, x, h: right(f, x, h) + 1j, "expected numbers"),
        (lambda f, x, h: [right(f, x, h)] * 2, "expected shape () but got (2,)"),
        (lambda f, x, h: np.log(-1.0), "but got nan"),
        (lambda f, x: 0, "takes 2 positional arguments"),
        (0.54, "with no brackets after it"),
    ],
)
def test_an_answer_of_the_wrong_form_is_told_why(said, answer, words):
    assert words in said(answer)


@pytest.mark.parametrize("arguments", [("central", right), (right, "central_difference")])
def test_an_unknown_name_lists_the_exercises(arguments):
    with pytest.raises(ValueError, match=r"check\(name, answer\).*central_difference"):
        check(*arguments)


def test_gradients_are_checked_under_no_grad_too():
    with mg.no_grad():
        assert check("stable_cross_entropy", nn.cross_entropy)


def test_a_broken_solution_is_not_blamed_on_the_student():
    exercise = checking.exercises()["central_difference"]
    with pytest.raises(ZeroDivisionError):
        checking.judge(dataclasses.replace(exercise, solution=lambda *_: 1 / 0), right, seed=0)
