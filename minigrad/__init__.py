"""minigrad: autograd and optimizers that a student can read in an afternoon."""

from minigrad import datasets, nn, optim, viz
from minigrad.autograd.activations import gelu, leaky_relu, relu, sigmoid, softplus
from minigrad.autograd.checking import GradcheckError, gradcheck
from minigrad.autograd.elementwise import (
    abs,
    astype,
    clip,
    cos,
    exp,
    expm1,
    log,
    log1p,
    maximum,
    minimum,
    sin,
    sqrt,
    square,
    tanh,
    where,
)
from minigrad.autograd.functional import grad, hessian, hvp, jacobian
from minigrad.autograd.graph import no_grad
from minigrad.autograd.op import op
from minigrad.autograd.products import dot, einsum, matmul
from minigrad.autograd.reductions import (
    argmax,
    cumsum,
    log_softmax,
    logsumexp,
    max,
    mean,
    min,
    softmax,
    sum,
)
from minigrad.autograd.shapes import (
    broadcast_to,
    concatenate,
    expand_dims,
    flatten,
    pad,
    reshape,
    split,
    squeeze,
    stack,
    swapaxes,
    transpose,
)
from minigrad.autograd.spread import norm, std, var
from minigrad.autograd.tensor import Tensor
from minigrad.checkpoint import load, save
from minigrad.compiler import CompileError, compile
from minigrad.datasets.batching import batches
from minigrad.devices import DeviceError
from minigrad.diagnosis import explain
from minigrad.param import Param
from minigrad.random import seed

__version__ = "0.1.0"

__all__ = [
    "CompileError",
    "DeviceError",
    "GradcheckError",
    "Param",
    "Tensor",
    "abs",
    "argmax",
    "astype",
    "batches",
    "broadcast_to",
    "clip",
    "compile",
    "concatenate",
    "cos",
    "cumsum",
    "datasets",
    "dot",
    "einsum",
    "exp",
    "expand_dims",
    "explain",
    "expm1",
    "flatten",
    "gelu",
    "grad",
    "gradcheck",
    "hessian",
    "hvp",
    "jacobian",
    "leaky_relu",
    "load",
    "log",
    "log1p",
    "log_softmax",
    "logsumexp",
    "matmul",
    "max",
    "maximum",
    "mean",
    "min",
    "minimum",
    "nn",
    "no_grad",
    "norm",
    "op",
    "optim",
    "pad",
    "relu",
    "reshape",
    "save",
    "seed",
    "sigmoid",
    "sin",
    "softmax",
    "softplus",
    "split",
    "sqrt",
    "square",
    "squeeze",
    "stack",
    "std",
    "sum",
    "swapaxes",
    "tanh",
    "transpose",
    "var",
    "viz",
    "where",
]
