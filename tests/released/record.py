"""Record what a release offers, so that the tests here can hold every later version to it.

Run it from the root of this checkout, with the release's own checkout first on the path::

    PYTHONPATH=../release python -P tests/released/record.py

It writes a folder named after the release's version. Never write a folder a second time.
"""

import gzip
import importlib
import inspect
import json
import math
import pickle
import re
from pathlib import Path

import numpy as np

import minigrad as mg
from minigrad import nn, optim
from minigrad.__main__ import make_parser

PACKAGES = ["", ".course", ".datasets", ".diagnosis", ".distributed", ".nn", ".nn.init", ".optim"]
PACKAGES = [f"minigrad{name}" for name in [*PACKAGES, ".viz"]]

#: Python calls these methods, and a program does not. The other special methods are operators.
HOOKS = re.compile(r"__(init|init_subclass|post_init|reduce|.etstate|...attr|(deep)?copy|repr)__")


def code_cells(page):
    import jupytext

    text = page.read_text("utf-8").split("---\n", 2)[-1]  # jupytext refuses a page's short header
    return [c.source for c in jupytext.reads(text, "md:myst").cells if c.cell_type == "code"]


def programs(root):
    """Return the code cells of each lesson, and of each page of the manual that has any."""
    pages = [*root.glob("tutorials/[0-9]*.md"), *root.glob("docs/*.md")]
    pages = [page for page in sorted(pages) if "```{code-cell}" in page.read_text("utf-8")]
    return {page.relative_to(root).as_posix(): code_cells(page) for page in pages}


def arguments(value):
    """Describe a signature in words such as "x", "axis=None" and "*", as Python would print it."""
    try:
        signature = inspect.signature(value)
    except (TypeError, ValueError):  # not a function, or one that is written in C
        return None
    words, starred = [], False
    for p in signature.parameters.values():
        if p.kind is p.KEYWORD_ONLY and not starred:
            words.append("*")
        starred = p.kind in (p.VAR_POSITIONAL, p.KEYWORD_ONLY)
        word = str(p.replace(annotation=p.empty))
        words.append(re.sub(r"<.*>", "...", word))  # such a default has an address in its repr
    return words


def members(kind):
    """Yield the names of the public attributes and the operators that a class has from minigrad."""
    for base in kind.__mro__:
        for name, value in vars(base).items() if base.__module__.startswith("minigrad") else []:
            is_operator = name.endswith("__") and callable(value) and not HOOKS.fullmatch(name)
            if is_operator or not name.startswith("_"):
                yield name


def public_names():
    """Return {name: arguments}. An operator takes its arguments by position, so it has none."""
    names = {}
    for package in PACKAGES:
        module = importlib.import_module(package)
        for name in module.__all__:
            value = getattr(module, name)
            names[f"{package}:{name}"] = arguments(value)
            for member in members(value) if inspect.isclass(value) else []:
                words = None if member.endswith("__") else arguments(getattr(value, member))
                names[f"{package}:{name}.{member}"] = words
    return names


def flags():
    return sorted(set(re.findall(r"--[a-z-]+", make_parser().format_usage())))


def make_runs():
    """Return runs that between them hold every layer, optimizer, penalty and scheduler."""
    rng, double = np.random.default_rng(0), {"dtype": np.float64}

    def dense(*layers):
        model = nn.Sequential(nn.Linear(4, 5, **double), *layers, nn.MLP(5, 4, 3, **double))
        return model, rng.normal(size=(6, 4))

    def images(pool):
        layers = nn.Conv2d(1, 2, 3, **double), pool, nn.Flatten(), nn.Linear(8, 3, **double)
        return nn.Sequential(*layers), rng.normal(size=(6, 1, 6, 6))

    def words():
        layers = nn.Embedding(7, 4, **double), nn.Conv1d(2, 3, 4, **double), nn.Flatten()
        return nn.Sequential(*layers), rng.integers(7, size=(6, 2))

    def warm_then_cosine(opt):
        parts = [optim.LinearLR(opt, total_iters=7), optim.CosineAnnealingLR(opt, T_max=9)]
        return optim.SequentialLR(opt, parts, milestones=[7])

    recipes = {
        "sgd": (
            dense(nn.BatchNorm1d(5, **double), nn.ReLU(), nn.Dropout(0.2)),
            lambda p: optim.SGD(p, 0.1, momentum=0.9, nesterov=True, penalty=optim.L1(0.01)),
            warm_then_cosine,
        ),
        "rmsprop": (
            dense(nn.LayerNorm(5, **double), nn.GELU(), nn.Identity()),
            lambda p: optim.RMSProp(p, penalty=optim.L2(0.01)),
            lambda opt: optim.StepLR(opt, 3, 0.5),
        ),
        "centered": (
            dense(nn.Tanh(), nn.Softmax()),
            lambda p: optim.RMSProp(p).centered(),
            lambda opt: optim.MultiStepLR(opt, [2, 8]),
        ),
        "rmsprop-momentum": (
            dense(nn.Sigmoid(), nn.LogSoftmax()),
            lambda p: optim.RMSProp(p).with_momentum(0.5),
            lambda opt: optim.LambdaLR(opt, math.sqrt),
        ),
        "centered-momentum": (
            dense(nn.LeakyReLU(0.2), nn.Softplus()),
            lambda p: optim.RMSProp(p).centered_with_momentum(0.5),
            lambda opt: optim.MultiplicativeLR(opt, math.tanh),
        ),
        "adam": (
            images(nn.MaxPool2d(2)),
            lambda p: optim.Adam(p, 0.01, amsgrad=True, penalty=optim.ElasticNet(0.01, 0.02)),
            lambda opt: optim.ExponentialLR(opt, 0.9),
        ),
        "adamw": (images(nn.AvgPool2d(2)), lambda p: optim.AdamW(p, 0.01), warm_then_cosine),
        "adagrad": (words(), lambda p: optim.Adagrad(p, mask_updates=True), warm_then_cosine),
        "trust-region": (
            dense(nn.Tanh()),
            lambda p: optim.ConjugateGradient(p, iterations=2, accept_violation=True),
            lambda opt: None,
        ),
    }
    runs = {}
    for name, ((model, x), optimizer, scheduler) in recipes.items():
        opt = optimizer(model.named_parameters())
        runs[name] = {"model": model, "opt": opt, "scheduler": scheduler(opt), "x": x}
    return runs


def train(model, opt, scheduler, x):
    """Take five steps, and return the model's arrays."""
    mg.seed(1)
    labels = np.arange(len(x)) % 3

    def loss_and_distance():
        logits = model(x)
        return nn.cross_entropy(logits, labels), mg.square(logits - before).mean()

    for _ in range(5):
        if scheduler is None:
            before = model(x).detach()
            opt.trust_region_backward_step(loss_and_distance, 1e-3)
        else:
            opt.zero_grad()
            nn.cross_entropy(model(x), labels).backward()
            opt.step()
            scheduler.step()
    return {name: np.array(array) for name, array in model.state_dict().items()}


def pickled_runs():
    """Return {name: (a run, pickled after five steps; its arrays after five more)}."""
    mg.seed(0)
    runs = make_runs()
    for run in runs.values():
        train(**run)
    return {name: (pickle.dumps(run), train(**run)) for name, run in runs.items()}


if __name__ == "__main__":
    folder = Path(__file__).with_name(mg.__version__)
    folder.mkdir()
    lines = [json.dumps([name, words]) for name, words in sorted(public_names().items())]
    (folder / "names.jsonl").write_text("\n".join(lines) + "\n")
    (folder / "flags.json").write_text(json.dumps(flags()) + "\n")
    code = json.dumps(programs(Path(mg.__file__).parents[1]), indent=0)
    (folder / "programs.json.gz").write_bytes(gzip.compress(code.encode(), mtime=0))
    (folder / "runs.pickle").write_bytes(pickle.dumps(pickled_runs()))
