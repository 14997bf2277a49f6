"""The models that the training benchmarks time, for minigrad, PyTorch and JAX.

A model is named by a tuple of MLP sizes, or by "names", "cnn" or "transformer". `build` takes
minigrad's `nn` or PyTorch's. `jax_scores` computes the same from a `state_dict`.
"""

import itertools

import numpy as np

LETTERS, TOKENS, LENGTH, WIDTH, HEADS, BLOCKS = 27, 65, 32, 64, 4, 2
FUTURE = np.triu(np.full((LENGTH, LENGTH), -np.inf, np.float32), 1)


def batches(model, size, count=512):
    """Draw random batches of inputs and labels."""
    rng = np.random.default_rng(0)
    if model == "transformer":
        x = rng.integers(TOKENS, size=(count, size, LENGTH))
        y = rng.integers(TOKENS, size=(count, size * LENGTH))
    elif model == "names":
        x, y = (
            rng.integers(LETTERS, size=(count, size, 3)),
            rng.integers(LETTERS, size=(count, size)),
        )
    else:
        shape, classes = ((1, 40), 10) if model == "cnn" else (model[:1], model[-1])
        x = rng.standard_normal((count, size, *shape), np.float32)
        y = rng.integers(classes, size=(count, size))
    return list(zip(x, y, strict=True))


def build(model, nn, as_constant=np.asarray):
    if model == "transformer":
        return transformer(nn, as_constant)
    if model == "names":
        embedding = [nn.Embedding(LETTERS, 10), nn.Flatten()]
        return nn.Sequential(*embedding, nn.Linear(30, 200), nn.Tanh(), nn.Linear(200, LETTERS))
    layers = []
    if model == "cnn":  # the network of the MNIST-1D paper
        for channels, kernel in [(1, 5), (25, 3), (25, 3)]:
            layers += [nn.Conv1d(channels, 25, kernel, stride=2, padding=1), nn.ReLU()]
        return nn.Sequential(*layers, nn.Flatten(), nn.Linear(125, 10))
    for fan_in, fan_out in itertools.pairwise(model):
        layers += [nn.Linear(fan_in, fan_out), nn.ReLU()]
    return nn.Sequential(*layers[:-1])


def attention(qkv, future, softmax):
    """Causal attention, from (batch, LENGTH, 3·WIDTH) to (batch, LENGTH, WIDTH)."""
    heads = qkv.reshape(-1, LENGTH, 3 * HEADS, WIDTH // HEADS).swapaxes(1, 2)
    q, k, v = (heads[:, i * HEADS : (i + 1) * HEADS] for i in range(3))
    weights = softmax(q @ k.swapaxes(2, 3) * (WIDTH // HEADS) ** -0.5 + future)
    return (weights @ v).swapaxes(1, 2).reshape(-1, LENGTH, WIDTH)


def transformer(nn, as_constant):
    future, positions = as_constant(FUTURE), as_constant(np.arange(LENGTH))

    class Block(nn.Module):
        def __init__(self):
            super().__init__()
            self.qkv = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 3 * WIDTH))
            self.out = nn.Linear(WIDTH, WIDTH)
            wide = [nn.Linear(WIDTH, 4 * WIDTH), nn.ReLU(), nn.Linear(4 * WIDTH, WIDTH)]
            self.mlp = nn.Sequential(nn.LayerNorm(WIDTH), *wide)

        def forward(self, x):
            x = x + self.out(attention(self.qkv(x), future, lambda scores: scores.softmax(-1)))
            return x + self.mlp(x)

    class Transformer(nn.Module):
        def __init__(self):
            super().__init__()
            self.token, self.position = nn.Embedding(TOKENS, WIDTH), nn.Embedding(LENGTH, WIDTH)
            self.blocks = nn.Sequential(*(Block() for _ in range(BLOCKS)))
            self.head = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, TOKENS))

        def forward(self, tokens):
            x = self.blocks(self.token(tokens) + self.position(positions))
            return self.head(x).reshape(-1, TOKENS)

    return Transformer()


def for_jax(state):
    """Store each linear layer's weight as (inputs, outputs), as JAX's own libraries do."""
    is_linear = {
        key: w.ndim == 2 and key.replace("weight", "bias") in state for key, w in state.items()
    }
    return {key: w.T.copy() if is_linear[key] else w for key, w in state.items()}


def jax_scores(model, w, x):
    import jax

    def linear(name, x):
        return x @ w[f"{name}.weight"] + w[f"{name}.bias"]

    def norm(name, x):
        return jax.nn.standardize(x, epsilon=1e-5) * w[f"{name}.weight"] + w[f"{name}.bias"]

    if model == "transformer":
        x = w["token.weight"][x] + w["position.weight"]
        for b in (f"blocks.{i}" for i in range(BLOCKS)):
            qkv = linear(f"{b}.qkv.1", norm(f"{b}.qkv.0", x))
            x = x + linear(f"{b}.out", attention(qkv, FUTURE, jax.nn.softmax))
            x = x + linear(f"{b}.mlp.3", jax.nn.relu(linear(f"{b}.mlp.1", norm(f"{b}.mlp.0", x))))
        return linear("head.1", norm("head.0", x)).reshape(-1, TOKENS)
    if model == "names":
        return linear(4, jax.numpy.tanh(linear(2, w["0.weight"][x].reshape(len(x), -1))))
    if model == "cnn":
        for i in (0, 2, 4):
            x = jax.lax.conv_general_dilated(x, w[f"{i}.weight"], (2,), [(1, 1)])
            x = jax.nn.relu(x + w[f"{i}.bias"][:, None])
        return linear(7, x.reshape(len(x), -1))
    for i in range(0, len(w), 2):
        x = linear(i, jax.nn.relu(x) if i else x)
    return x
