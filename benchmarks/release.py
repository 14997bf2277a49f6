"""Time today's steps beside those of an earlier commit: `python -m benchmarks.release COMMIT`."""

import argparse
import os
import subprocess
import sys
import tempfile
from functools import partial

from benchmarks import timing

MODELS = [((2, 16, 16, 2), 32), ((64, 64, 32, 10), 32), ("names", 32), ((784, 256, 128, 10), 128)]
MODELS += [("cnn", 100), ("transformer", 16), ("attention", 16), ("lstm", 32), ("images", 64)]


def step(folder, *args, **options):
    """This runs in a new process, which has not yet imported minigrad."""
    sys.path.insert(0, folder)
    from benchmarks import training

    assert training.mg.__file__.startswith(folder)
    return training.minigrad(*args, **options)


def main(commit):
    print(f"| Step | Today | Today ÷ {commit} |\n|---|--:|--:|")
    with tempfile.TemporaryDirectory() as old:
        files = subprocess.check_output(["git", "archive", commit, "minigrad"])
        subprocess.run(["tar", "-x", "-C", old], input=files, check=True)
        for compiled, models in [(True, MODELS), (False, MODELS[:2])]:
            for model in models:
                both = {
                    at: partial(step, at, *model, compiled=compiled) for at in (os.getcwd(), old)
                }
                (now, _), (then, _) = timing.compete(both, rounds=9).values()
                name = f"{'' if compiled else 'un'}compiled, {model[0]}"
                print(f"| {name} | {now * 1e6:.0f} µs | {now / then:.2f} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.release", description=__doc__)
    parser.add_argument("commit")
    main(parser.parse_args().commit)
