"""Find where a second thread starts to pay: `python -m benchmarks.threads`.

It times whole training steps, since the kernel's
threads and those of NumPy's matrix products compete for the same cores.
"""

import math
from functools import partial

from benchmarks import timing, training

if __name__ == "__main__":
    print("| Parameters | Serial step ÷ parallel step |\n|--:|--:|")
    for width in (64, 256, 512, 1024, 4096):
        step = partial(training.minigrad, (784, width, 10), 128)
        both = {"serial": partial(step, math.inf), "parallel": partial(step, 0)}
        times = timing.compete(both, rounds=9)
        print(f"| {795 * width + 10:,} | {times['serial'][0] / times['parallel'][0]:.2f} |")
