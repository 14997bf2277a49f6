"""`mg.compile`: turn a training step into machine code. The core does not import this package.

A compiler is a chain of stages, and each has a file here. Read them in this order:

1. `program` defines the form that the stages hand on: a straight list of NumPy calls.
2. `record` runs the student's function once, on `recorded` arrays that note each call.
3. `tidy` drops the calls that are repeated or have no effect. `source` prints what is left.
4. `lower` restates each call as a loop over entries, and `fuse` merges neighbouring loops.
5. `loops` and `products` write each loop as Python text, which `native` turns into machine code.
   The functions of one entry that the loops call, such as `exp`, are in `scalars`.
6. `run` gives each value its place in memory, and runs the loops.
7. `guard` notices when a program is out of date.

`function` holds the decorator, which puts the stages together.
"""

from minigrad.compiler.errors import CompileError
from minigrad.compiler.function import compile

__all__ = ["CompileError", "compile"]
