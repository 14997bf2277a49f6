"""A reduction is right whenever its result fits its type, and a masked row disturbs no other."""

import math
import statistics
from fractions import Fraction

import numpy as np
import pytest

import minigrad as mg
from minigrad import Tensor, nn

INF = np.inf
PATTERN = np.array([1.0, 0.875, 0.75, 1.0, -1.0])
EXTREMES = [
    *((np.float16, size) for size in (6e4, 300, 1e-4)),
    *((np.float32, size) for size in (3e38, 1e20, 1e-25, 1e-37)),
    *((np.float64, size) for size in (1.7e308, 1e160, 1e-170, 1e-306)),
]


def leaf(values, dtype=np.float64):
    return Tensor(values, requires_grad=True, dtype=dtype)


def assert_close(found, expected, dtype):
    assert found.dtype == dtype
    np.testing.assert_allclose(np.array(found.data, float), expected, rtol=8 * np.finfo(dtype).eps)


@pytest.mark.parametrize(("dtype", "size"), EXTREMES)
def test_mean_std_and_norm_match_exact_arithmetic_at_any_size(dtype, size):
    x = Tensor(PATTERN * size, dtype=dtype)
    exact = [Fraction(value) for value in x.data.tolist()]
    assert_close(x.mean(), float(statistics.mean(exact)), dtype)
    assert_close(x.std(), statistics.pstdev(exact), dtype)
    assert_close((x / 4).norm(), math.hypot(*(x / 4).data.tolist()), dtype)
    assert_close((x / 4).norm(300), size / 4 * (abs(PATTERN) ** 300).sum() ** (1 / 300), dtype)
    assert_close(nn.AvgPool2d((1, 5))(x.reshape(1, 1, 5)), float(statistics.mean(exact)), dtype)
    assert_close(nn.l1_loss(x, np.zeros(5)), float(statistics.mean(map(abs, exact))), dtype)


@pytest.mark.parametrize(("dtype", "size"), EXTREMES[3:])
def test_their_gradients_are_right_at_any_size(dtype, size):
    x, centred = leaf(PATTERN * size, dtype), PATTERN - PATTERN.mean()
    assert_close(mg.grad(x.std(), x, gradient=10)[0], 2 * centred / PATTERN.std(), dtype)
    assert_close(mg.grad((x / 4).norm(), x)[0], PATTERN / np.linalg.norm(PATTERN) / 4, dtype)
    if size < 1:  # the variance may round to 0, but its gradient fits
        assert_close(mg.grad(x.var(), x)[0], centred * size * 2 / 5, dtype)


def test_a_variance_fits_though_one_square_does_not():
    assert_close(Tensor([3e19] + [0] * 99, dtype="f").var(), 9e38 * 0.0099, np.float32)
    x = Tensor([300] + [0] * 99, dtype="e")
    assert_close(x.var(), 891, np.float16)
    assert_close(nn.mse_loss(x, np.zeros(100)), 900, np.float16)


@pytest.mark.parametrize(("dtype", "size"), [*EXTREMES, ("f", 12345.678), ("d", 1e15 / 7)])
def test_equal_values_have_no_spread(dtype, size):
    x = Tensor(np.full((100, 100), size, dtype))
    batch_norm = nn.BatchNorm1d(100, dtype=np.promote_types(dtype, "f"))
    for y in (x.var(0), x.std(), nn.LayerNorm(100)(x), batch_norm(x)):
        assert not y.data.any()


@pytest.mark.parametrize(("dtype", "size"), [case for case in EXTREMES if case[1] > 1])
def test_normalising_layers_take_inputs_of_any_size(dtype, size):
    x, expected = Tensor(PATTERN * size, dtype=dtype), (PATTERN - PATTERN.mean()) / PATTERN.std()
    assert_close(nn.LayerNorm(5, elementwise_affine=False)(x), expected, dtype)
    batch_norm = nn.BatchNorm1d(1, affine=False, track_running_stats=False)
    assert_close(batch_norm(x[:, None])[:, 0], expected, dtype)


def test_a_small_spread_around_a_large_mean_is_kept():
    x = (1e6 + np.random.default_rng(0).normal(size=100)).astype("f")
    exact = x.astype(float)
    expected = (exact - exact.mean()) / np.sqrt(exact.var() + 1e-5)
    np.testing.assert_allclose(nn.LayerNorm(100)(x).data, expected, atol=1e-6)


def test_integers_do_not_wrap_around():
    assert Tensor([2**62] * 4).mean().item() == 2**62
    assert Tensor([2**62, 2**62 + 2]).var().item() == 1
    assert Tensor(np.int8([-128, 127])).std().item() == 127.5
    assert Tensor(np.uint8([120, 160])).norm().item() == 200
    assert Tensor([True, False]).var().item() == 0.25


def test_float16_takes_more_entries_than_it_can_count():
    n = 2**17
    w = leaf(np.full(n, 100), np.float32)
    x = w.astype(np.float16)
    assert x.mean().item() == 100
    assert_close(x.logsumexp(), 100 + math.log(n), np.float16)
    assert_close(x.log_softmax(), -math.log(n), np.float16)
    assert (x.softmax() == 1 / n).all()
    for y in (x.mean(), x.max()):
        assert (mg.grad(y, w)[0] == 1 / n).all()
    scores, labels = Tensor(np.zeros((n, 2), "e")), np.arange(n) % 2
    assert_close(nn.cross_entropy(scores, labels, ignore_index=1), math.log(2), np.float16)


def test_a_long_sum_down_a_column_loses_nothing():
    x = Tensor(np.full((100_000, 2), 0.1, "f"))
    assert_close(x.mean(0), 0.1, np.float32)
    assert_close(x.sum(0), 10_000, np.float32)
    assert_close(x.cumsum(0)[-1], 10_000, np.float32)


def test_the_mean_of_the_smallest_number_is_not_0():
    assert Tensor([5e-324] * 4).mean().item() == 5e-324


@pytest.mark.parametrize("options", [{}, {"weight": [1.0, 1.0]}, {"ignore_index": 1}])
def test_a_mean_loss_fits_though_the_sum_does_not(options):
    scores = Tensor([[-3e38, 0]] * 4, dtype="f")
    assert_close(nn.cross_entropy(scores, [0] * 4, **options), 3e38, np.float32)


@pytest.mark.parametrize("row", [[-INF, -INF], [np.nan, 0], [INF, 0]])
@pytest.mark.parametrize("options", [{}, {"weight": [2, 2]}, {"reduction": "sum"}])
def test_an_ignored_sample_may_hold_anything(row, options):
    x = leaf([[0, 0], row])
    with mg.explain():
        loss = nn.cross_entropy(x, [0, -100], ignore_index=-100, **options)
        loss.backward()
    assert loss.item() == pytest.approx(math.log(2))
    assert x.grad.tolist() == [[-0.5, 0.5], [0, 0]]


@pytest.mark.parametrize(
    "f",
    [
        lambda x: x.softmax()[0, 0],
        lambda x: (x.softmax() @ np.array([1.0, 2.0, 4.0]))[0] ** 2,
        lambda x: x.log_softmax()[0, 0],
        lambda x: x.logsumexp(1)[0],
        lambda x: x.logsumexp(1).logsumexp(),
        lambda x: nn.cross_entropy(x, [0] * len(x), reduction="none")[0],
        lambda x: nn.cross_entropy(x, [0, 1][: len(x)], weight=[1, 0, 1]),
        lambda x: nn.cross_entropy(x, (2 * x).softmax(), reduction="sum"),
        lambda x: nn.nll_loss(x.log_softmax(), [0, 9][: len(x)], ignore_index=9),
        lambda x: nn.kl_div(x.log_softmax(), (2 * x).softmax(), reduction="sum"),
    ],
)
def test_an_unused_row_of_minus_infinity_changes_nothing_to_second_order(f):
    def derivatives(rows):
        w = leaf([[0.5, -1.0, 2.0], [1.0, 2.0, 3.0]][:rows])
        y = f(w + np.array([[0, 0, -INF], [-INF] * 3][:rows]))
        (first,) = mg.grad(y, w, create_graph=True)
        return y.item(), first.data, mg.grad((first * first).sum(), w)[0].data

    with mg.explain():
        masked, alone = derivatives(2), derivatives(1)
    assert masked[0] == pytest.approx(alone[0])
    for found, expected in zip(masked[1:], alone[1:], strict=True):
        np.testing.assert_allclose(found, [expected[0], [0, 0, 0]], atol=1e-12)


def test_a_row_of_minus_infinity_that_is_used_makes_the_loss_infinite():
    assert nn.cross_entropy(Tensor([[-INF, -INF]]), [0]).item() == INF


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64, np.longdouble])
def test_relu_stops_even_an_infinite_gradient_and_passes_the_others_on_unchanged(dtype):
    """The expected values are PyTorch's, which passes the gradient on at NaN."""
    x = leaf([[-1, 0, -INF, -2], [1, np.nan, INF, 2]]).astype(dtype)
    g = np.array([[INF, -INF, np.nan, -3], [-INF, 5, np.nan, -0.5]], dtype)
    expected = np.array([[0, 0, 0, 0], [-INF, 5, np.nan, -0.5]], dtype)
    for y, start in [(mg.relu(x), g), (mg.relu(x).T, g.T), (mg.relu(x.T), g.T)]:
        for create_graph in (False, True):
            (found,) = mg.grad(y, [x], create_graph, gradient=start)
            np.testing.assert_array_equal(found.data, expected, strict=True)
