"""The figures that each lesson's prose states, as code that runs after the lesson's last cell."""

CLAIMS = {
    "01": """
assert round(exact, 4) == 0.5403
assert 9 < error_at[1e-2] / error_at[1e-3] < 11
assert forward_difference(np.sin, 1.0, 1e-16) == 0
assert 1e-9 <= steps[forward_errors.argmin()] <= 1e-7 and forward_errors.min() < 1e-8
assert 1e-7 <= steps[central_errors.argmin()] <= 1e-4 and central_errors.min() < 1e-10
assert x.grad == exact
""",
    "02": """
assert (prediction.item(), w.grad, b.grad) == (2, -18, -6)
assert (backward(tape)["h"], backward(tape)["x"], x.grad) == (5, 10, 20)
""",
    "03": """
assert bias.grad[0] == 5 and (t.grad == 2 * t.data).all()
assert (column.grad == 3).all() and (row.grad == 4).all() and v.grad.tolist() == [1, 0, 2]
""",
    "04": """
assert (mlp(moons.x_train).argmax(axis=1) == moons.y_train).mean() > 0.99
assert [int(np.log(np.finfo(kind).max)) for kind in (np.float64, np.float32)] == [709, 88]
assert round(curves["train"][0], 1) == 2.3 and accuracy > 0.95
assert curves["train"][-1] < 0.75 * curves["test"][-1]
""",
    "05": """
assert runs["sound"][-1] < 0.05 and 1.46 < runs["suspect"][-1] < 2
assert round(nn.cross_entropy(mg.Tensor(np.eye(10)), np.arange(10)).item(), 2) == 1.46
assert scorched_losses[-1] > 2.2 and (scorched[:2](images).data == 0).all(axis=0).mean() > 0.85
assert restless[20] < steady[20] and max(restless[20:]) > 2 * restless[0]
assert np.isclose(flat[-1], targets.var()) and abs(line.weight.data).max() < 1e-3
assert round(silent[-1], 1) == 2.3 and revived[-1] < 1
""",
    "06": """
assert 80 < steps_needed[0].min() < 90 and 3.5 < steps_needed[0].min() / steps_needed[best] < 4.5
assert (diverged[0] == (rates[0] > 0.0805)).all()
assert not diverged[rates < critical_rate(curvatures, momenta) - 1e-12].any()  # some lie on it
assert diverged[rates > 1.02 * critical_rate(curvatures, momenta)].all()
plain, moderate, heavy = (line.get_ydata()[-1] for line in axes[1].lines[:3])
assert moderate < 1e-6 * plain and heavy > plain
below, above = runs.values()
assert below[-1] < below[0] / 5 and above[-1] > 100 * above[0]
""",
    "07": """
assert by_sgd[0] > 0.99 and abs(by_sgd[2]) < 1e-9 and np.ptp(by_rmsprop) < 1e-4
gain = (centered[-1] - centered[-501]) / (plain[-1] - plain[-501])
assert 3 < gain[0] < 4 and 0.9 < gain[1] < 1.2
unchanged, with_centering, with_momentum = runs.values()
assert unchanged[:92] == with_centering[:92] == with_momentum[:92]
assert with_centering[-1] > 0.9 * unchanged[-1] > 3 * with_momentum[-1]
""",
    "08": """
assert (round(lengths[0], 1), round(lengths.max(), 1), lengths.argmax() + 1) == (3.2, 6.6, 12)
assert lengths[1000] > 1.2 and abs(p + 0.3) < 1e-6
large, small, scheduled = (excess[-1] for _, excess in fits.values())
assert min(large, small) > 100 * scheduled > 0
assert round(paths["Adam"][-1] / paths["mask_updates=True"][-1]) == 5
assert np.count_nonzero(np.diff(paths["mask_updates=True"])) == 3
assert np.allclose(shapes["Adam's step"], np.sign(bump), atol=0.01)
assert np.allclose(shapes["uniform=True"], bump / bump.max())
""",
    "09": """
assert error(free, x_train, y_train) < 1 and error(free, x_new, y_new) > 2
assert error(best["L1"], x_new, y_new) < error(best["L2"], x_new, y_new) < error(free, x_new, y_new)
assert sum(abs(best["L1"][3:]) < 1e-3) > 5 and min(abs(best["L1"][:3])) > 0.5
for strength, w in zip(strengths, paths["L2"]):  # ridge regression has a closed form
    ridge = np.linalg.solve(x_train.T @ x_train + 30 * strength * np.eye(20), x_train.T @ y_train)
    assert np.allclose(w, ridge, atol=0.01)
assert decayed["Adam with L2"][-1, 2] > 0.7 and np.ptp(decayed["AdamW"], axis=1).max() < 0.05
without, with_dropout = runs.values()
assert without["training labels"][-1] > 97 and with_dropout["training labels"][-1] < 90
overfitted, regularised = (np.mean(run["test set"][-10:]) for run in runs.values())
assert overfitted + 5 < min(max(without["test set"]), regularised)
""",
    "10": """
assert np.isclose(divergence((0, 0.2), (1, 0.2)), 100 * divergence((0, 2), (1, 2)))
backtracks = [entry["num_backtracks"] for entry in log]
assert backtracks[:7] == [0] * 7 and set(backtracks[7:15]) == {1, 2} and len(log) < 100
assert all(trials.values()) and np.array_equal(theta.data, path[-1])
assert np.allclose(theta.data, [samples.mean(), samples.std()], atol=0.01)
assert residuals["steepest descent"][-1] > 200 * residuals["conjugate gradient"][-1]
assert accuracy > 0.9 and sum(p.size for p in model.parameters()) == 2410
""",
    "11": """
assert np.allclose(results, results[0], rtol=1e-12, atol=1e-12) and scratch >= 8e6
assert min(accuracies.values()) > 0.9 and len(accuracies) == 2
""",
    "12": """
assert 0.3 < sizes["CNN"] / sizes["MLP"] < 0.37
assert 30 < ours["plain", "MLP"] - ours["plain", "logistic"] < 40
assert ours["plain", "CNN"] - 20 > max(ours["plain", "MLP"], ours["shuffled", "CNN"])
assert ours["shuffled", "CNN"] < ours["shuffled", "MLP"] and max(curve) == 6000
assert all(abs(ours["plain", m] - ours["shuffled", m]) < 6 for m in ["logistic", "MLP"])
assert all(abs(ours["plain", m] - paper["plain"][m]) < 5 for m in models)
assert 64 < np.mean(repeats) < 68 and on_training["plain", "MLP"] > 95
assert accuracy(better, x_fit, y_fit) < on_training["plain", "MLP"]
assert 70 < accuracy(better, x_test, y_test) < ours["plain", "CNN"] - 5
""",
    "13": """
signs = viz.layer_health.measure(deep_network(8), images, labels, None, nn.cross_entropy)
assert all(row.saturated > 0.5 for row in signs[:8])
wide = deep_network(8, nn.BatchNorm1d)
signs = viz.layer_health.measure(wide, images, labels, None, nn.cross_entropy)[1::2]
assert all(row.saturated < 0.02 for row in signs)
assert all(0.7 < a.output_gradient / b.output_gradient < 1.4 for a, b in zip(signs, signs[1:]))
assert np.allclose(list(factors.values()), [0.25, 1, 2], rtol=0.15)
assert [gain for gain in gains if plain[gain] > 80] == [1, 2] and plain[0.5] < 15
assert min(normed.values()) > 70 and normed[8] < normed[1] - 5 and abs(yours - normed[4]) < 3
assert np.allclose([batch.grad.sum(axis=0), (batch.grad * batch.data).sum(axis=0)], 0, atol=1e-12)
without, with_sum = (size[1] / size[30] for size in by_block.values())
assert without > 100 and with_sum < without / 10
assert very_deep["f(x)"] < 75 and very_deep["x + f(x)"] > 90
""",
    "14": """
assert (round(np.log(4), 2), round(1 / (1 + np.exp(-3)), 2)) == (1.39, 0.95)
assert by_length["5 letters"][-1] < 0.05 and abs(np.mean(runs["RNN"][-20:]) - 1.39) < 0.05
assert reaches["RNN"][0] < 1e-6 and 0.4 < reaches["GRU"][0] ** (1 / 39) < 0.7
assert 0.05 < reaches["GRU, gate bias 3"][0] < 0.2 and 0.5 < first_to_last < 2
assert largest[1024][0] > 0.9 and np.ptp([pair[1] for pair in largest.values()]) < 0.03
assert runs["GRU, gate bias 3"][-1] < 0.1 and runs["attention"][-1] < 0.1
assert attended[-1, 0] > 0.9 and not np.triu(attended, 1).any()
moved = np.roll(sequence, 5, axis=1)  # the capital is found in another place too
assert looker.look(moved)[1].data[0, -1, 5] > 0.9
""",
    "15": """
ours, signs, _ = shares.values()
assert ours > 0.99 and 0.7 < signs < 0.8 and np.allclose(spectra["orthogonalised"], 1)
assert singular_values(gradient)[-1] < 1e-12 and (network[:4](data.x_train).data == 0).all(0).any()
assert np.isclose((spectra["the gradient (SGD)"] ** 2).sum(), (gradient**2).sum())
assert np.isclose((gradient * orthogonalised(gradient)).sum(), singular_values(gradient).sum())
cubic, steep = polynomials.values()
band = iterated(np.geomspace(0.002, 1, 10**5), 5, *steep)
assert 0.68 < band.min() < 0.69 and 1.2 < band.max() < 1.21 and iterated(1e-4, 5, *steep) < 0.1
assert np.allclose(iterated(sigmas, 40, *cubic), 1) and np.ptp(iterated(sigmas, 40, *steep)) > 0.4
assert counts[0] == 1 and counts[5] > 32 and agree
aligned, turned = np.transpose(list(errors.values()))  # momentum, Adam, Muon
assert 3 * aligned[1] < aligned[2] and turned.argmax() == 1 and np.isclose(aligned[0], turned[0])
assert abs(aligned[2] - turned[2]) < 0.03 and 5 * max(aligned[2], turned[2]) < aligned[0]
assert all(min(means[name]) < best[name] < max(means[name]) for name in means)
adam_loss, muon_loss, ablated_loss = (runs[name][best[name]][:, 0] for name in runs)
assert muon_loss.mean() < 0.5 * adam_loss.mean() and ablated_loss.mean() > 0.8 * adam_loss.mean()
assert muon_loss.max() < min(adam_loss.min(), ablated_loss.min())
early, late = (accuracies["Muon"][n].mean() - accuracies["Adam"][n].mean() for n in (4, 20))
assert accuracies["Muon"][4].min() > accuracies["Adam"][4].max() and abs(late) < early / 2
assert min(scores[20].min() for scores in accuracies.values()) > 0.95 and len(data.y_test) == 360
""",
    "16": """
assert np.isclose(dual.tangent, 4 * np.cos(4) + 3) and (column == table[:, 0]).all() and agree
assert spring_loss(exact).item() < 1e-20 and spring_loss(lambda t: 0 * t).item() == 1
assert spring_loss(lambda t: np.cos(2 * t)).item() > 1
assert adam_losses[-1] > 0.001 and min(adam_runs) < best_rate < max(adam_runs)
assert hessian.shape == (49, 49) and curvatures[0] > 10_000 * np.median(curvatures)
assert -0.01 * curvatures[0] < np.linalg.eigvalsh(hessian)[0] < 0
assert np.allclose(p, 0) and np.allclose(estimate @ bowl, np.eye(2))
assert np.allclose(np.linalg.eigvalsh(bowl), [1, 25])
with_pairs, without = paths.values()
assert len(with_pairs) <= 50 and np.allclose(with_pairs[-1], 1, atol=1e-5)
assert len(without) == 61 and np.linalg.norm(without[-1] - 1) > 1
assert 590 < len(lbfgs_losses) < 630 and lowest["L-BFGS"][299] < adam_losses[-1]
adam_error, lbfgs_error = (error[grid <= 6].max() for error in errors.values())
assert 10 * lowest["L-BFGS"][-1] < adam_losses[-1] and 10 * lbfgs_error < adam_error
assert all(error.max() > 3 * error[grid <= 6].max() for error in errors.values())
hA = 0.06 * np.array([[0, 1], [-4.25, -1]])  # Runge-Kutta on a linear equation is a Taylor step
rk4 = sum(np.linalg.matrix_power(hA, k) / factorial for k, factorial in enumerate([1, 1, 2, 6, 24]))
assert max(abs(np.linalg.matrix_power(rk4, n)[0, 0] - exact(0.06 * n)) for n in range(101)) < 1e-5
""",
    "17": """
assert len(unrolled) == 6 and replay(unrolled, x=-0.1)[last_layer] == network(-0.1)
assert len(neuron) == 12 and row_of.keys() - alive == {"square", "root", "y_grad", "x_grad"}
assert "largest" not in step.source() and "abs" not in step.source()
assert "= 1 - t" in step.source() and "x.swapaxes(-1, -2) @" in step.source()
assert gate.source().count("  t") == 4 and gate.source("kernels").count("def kernel") == 1
assert gate.source("kernels").count("  t") == 3
assert np.allclose(firsts, firsts[0], atol=1e-6)
assert (huber(3.0), replayed) == (2.5, 4.5) and one_side[1][1] is np.less
assert all(one_side[1][0] not in args for _, _, args in one_side)
assert frozen[0][2] == ["x", 0.25] and factors == [0.25, 0.5, 0.75, 1, 1]
assert huber_values == [0.125, 2.5] and fast_huber.source().count("Python came in") == 2
""",
    "18": """
assert three.grad == 108 and np.allclose(scores.grad, [[0.1, 0.2, -0.3]]) and accuracy > 0.95
assert len(boxes) == 11 and data.x_train.shape == (1437, 64)
""",
    "19": """
low_rate, high_rate = (sorted(row, key=row.get) for row in quick.values())
assert low_rate == high_rate[::-1] == ["Adam", "momentum", "SGD"]
assert quick[0.01]["SGD"] - quick[0.01]["Adam"] > 1 and winners.mean() < 0.2 - MARGIN
assert sum(3 * len(table) + 10 for table in tables.values()) + 2 * (9 + 10) > 100
best = {name: best_rate(table) for name, table in tables.items()}
assert best["SGD"] > 50 * best["Adam"] and best["momentum"] > max(FIRST_RATES) > best["Adam"]
assert np.mean(tables["SGD"][2 * best["SGD"]]) > 0.45
assert len(tables["SGD"]) > 2 * len(tables["Adam"])
assert np.ptp([np.mean(tables[name][best[name]]) for name in tables]) < 0.05
others = losses["momentum"] + losses["Adam"]
assert min(losses["SGD"]) < min(others) and max(losses["SGD"]) > max(others)
assert compare(losses["SGD"], losses["Adam"], T, MARGIN) == "unclear"
assert compare(losses["momentum"], losses["Adam"], T, MARGIN) == "alike"
assert compare(again["momentum"], again["Adam"], T, MARGIN) == "first"
assert interval(np.subtract(losses["momentum"], losses["Adam"]), T)[0] > 0
assert np.ptp([np.mean(row) for row in [*losses.values(), *again.values()]]) < 0.04
assert np.std(losses["SGD"]) > 2 * max(np.std(losses["momentum"]), np.std(losses["Adam"]))
assert all(np.mean(tables[n][best[n]]) > 2 * np.mean(losses[n]) for n in tables)
""",
    "20": """
assert (VOCABULARY, round(math.log(75), 2), round(bigram_loss, 2)) == (75, 4.32, 2.44)
assert abs(first_loss - 4.32) < 0.4 and np.flatnonzero(changed).tolist() == [5, 6, 7]
assert test_loss < 1.8 and abs(by_seen[1] - bigram_loss) < 0.2
late = np.mean([by_seen[i] for i in range(17, 33)])
assert by_seen[1] - np.mean([by_seen[i] for i in (4, 5, 6)]) > 0.7 * (by_seen[1] - late)
dull, middle, wild = (text.split()[2:-1] for text in written.values())
known = set(data.text.split())
assert len(set(dull)) < 0.7 * len(dull)
assert np.mean([w in known for w in middle]) > 0.5 and sum(w not in known for w in wild) >= 5
assert resumed == unbroken and len(resumed) == 20
""",
    "21": """
assert abs(gradient(best, np.arange(1000))).max() < 1e-12 and 0.8 < of_one_example < 1.2
assert np.allclose(variances * sizes, of_one_example, rtol=0.15)
assert 3.6 < drawn[4].std() / drawn[64].std() < 4.4
fast, slow = (c for line in race_losses.lines if (c := np.array(line.get_ydata())).size > 999)
assert fast[50:100].mean() < slow[50:100].mean() / 10 and fast[600:].mean() > 5 * slow[600:].mean()
assert np.allclose(np.linalg.eigvalsh(x.T @ x / 1000), 1, atol=0.25)
floors = np.array([np.mean(np.array(seeds)[:, 400:]) for seeds in stalled.values()])
predictions = [10 * noise_floor(lr, 1, of_one_example, size) for lr, size in settings]
assert np.allclose(floors, predictions, rtol=0.15)
assert np.allclose(floors[0] / floors[1:], 4, rtol=0.2)
assert np.isclose(noise_floor(0.01, 1, 3, 5), 0.01 * 3 / (4 * 5), rtol=0.01)
assert np.isclose(np.mean([constant[t] for t in range(1000, 2001, 20)]), floors[0], rtol=0.25)
assert max(decayed[2000], average[2000]) < floors[0] / 20
by_round = np.array(list(by_svrg.values()))
assert (by_round[1:] < by_round[:-1] / 4).all() and by_round[-1] < 1e-8
assert all(round(np.sum((weights - truth) ** 2) / 2, 3) == 0.005 for weights in (w, best))
smallest, *larger, largest = scaled.values()
assert np.allclose(larger, smallest, rtol=0.1) and largest[-1] > 3 * smallest[-1]
mg.seed(0)
model = nn.MLP(64, 32, 10)  # with no noise at all, the sharpness passes the limit of the rate 2
opt, seen = optim.SGD(model.parameters(), lr=2), []
for _ in range(6):
    seen += [*mg.sharpness(lambda: nn.cross_entropy(model(images), labels), model.parameters())]
    opt.backward_step(lambda: nn.cross_entropy(model(images), labels))
assert max(seen) > 2 * (2 / opt.lr)
""",
    "22": """
assert np.allclose(y, np.cos(4 * np.arccos(x)), atol=1e-5) and start.size == 301
assert round(curvatures[-1]) == 14 and curvatures[-2] > 5 and abs(curvatures[:-2]).max() < 0.5
assert curvatures[0] < -0.01 and np.allclose([yours, by_library], curvatures[-1], rtol=1e-3)
assert np.isclose(power_iteration(lambda v: np.array([3, -50]) * v, np.ones(2), 50), -50)
crossing = min(t for t, value in sharpness.items() if value > 25)
first_rise = np.flatnonzero(np.array(losses[1:]) > 1.001 * np.array(losses[:-1]))[0]
assert 4500 < crossing < 5500 and crossing + 100 < first_rise < crossing + 1000
assert max(losses[crossing:]) > 10 * losses[crossing]
assert np.allclose(at_the_edge, 25, rtol=0.05) and abs(np.mean(at_the_edge) - 25) < 0.4
assert min(at_the_edge) < 25 < max(at_the_edge)
assert (np.diff(np.reshape(losses, (9, 1000)).min(axis=1)) < 0).all()
for since, until, edge in [(1500, 3500, 16), (5000, 7000, 20)]:
    assert abs(np.mean([later_sharpness[t] for t in range(since, until, 50)]) - edge) < 0.5
    assert max(later_losses[since:until]) > 10 * min(later_losses[since:until])
assert (np.diff(later_losses[3600:4600:50]) < 0).all()
ends = {lr: product_sharpness(*path[-1]) for lr, path in paths.items()}
assert round(product_sharpness(3, 1 / 3)) == 9 and np.isclose(product_sharpness(1, 1), 2)
assert 9 < ends[0.2] and ends[0.27] < ends[0.24] and all(ends[lr] < 2 / lr for lr in ends)
for lr, path in paths.items():
    a, b = path.T
    assert np.isclose(a[-1] * b[-1], 1) and np.isclose(ends[lr], a[-1] ** 2 + b[-1] ** 2)
    assert np.allclose((a**2 - b**2)[1:], ((1 - lr**2 * (a * b - 1) ** 2) * (a**2 - b**2))[:-1])
""",
    "23": """
linear, hilly = (np.array(losses) for losses in between.values())
assert (linear < np.linspace(linear[0], linear[-1], 21) + 1e-6).all()
assert hilly[10] > 10 * max(hilly[0], hilly[-1])
assert all((curve < 1 / (2 * t)).all() for curve in bowls.values())
worst_bowl = 1 / (2 * t + 1)  # the curvature that leaves the highest loss after t steps
assert (7 * worst_bowl / 2 * (1 - worst_bowl) ** (2 * t) > 1 / (2 * t)).all()
assert np.isclose(1 / lr, np.linalg.eigvalsh(2 * x.T @ x / 30)[-1])
assert by_derivative[-1].all() and by_derivative[-6:, 5].min() < 0 < by_derivative[-6:, 5].max()
assert np.sum(best[3:] == 0) > 10 and np.allclose(yours, best) and best[:3].all()
assert (abs(best[:3]) < abs(truth[:3])).all()
kept = x[:, best != 0]  # once the zeros and the signs are known, the lasso has a closed form
closed = np.linalg.solve(kept.T @ kept, kept.T @ y - 15 * strength * np.sign(best[best != 0]))
assert np.allclose(best[best != 0], closed)
assert all(gaps["proximal"][n] < gaps["the bound"][n] for n in range(1, 61))
assert gaps["proximal"][60] < 1e-5 and min(gaps["derivative"].values()) > 0.1
jumping, arrived, with_momentum = results.values()
assert lasso_violations(arrived, gradient(arrived), strength).max() < 1e-12
assert lasso_violations(jumping, gradient(jumping), strength).max() > 0.1
assert lasso_violations(with_momentum, gradient(with_momentum), strength).max() > 0.1
assert lasso_violations(with_momentum, gradient(with_momentum), strength / 2).max() < 1e-9
assert not with_momentum.all()
""",
}


def claims_cell(lesson):
    """Return a cell that the manual hides. A failure in it fails a test, and not the build."""
    from nbformat.v4 import new_code_cell

    source = CLAIMS.get(lesson.name[:2], "pass").strip()
    return new_code_cell(source, metadata={"tags": ["remove-cell", "raises-exception"]})
