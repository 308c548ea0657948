"""A small network around each layer."""

import embertide as et


def attend(softmax):
    def build(g, x):
        seen = g.sequence("seen", 6, table_of="item_id")
        scores = g.reduce(g.repeat(g.slice(x, 0, 6), seen) * g.batch_norm(seen), "sum")
        return g.attention(scores, seen, softmax=softmax)

    return build


def listed(g, x):
    seen = g.sequence("seen", 6)
    return seen + g.repeat(g.slice(x, 0, 6), seen)


def along_list(causal):
    def build(g, x):
        rows = listed(g, x)
        parts = (g.linear(rows * 3, 38, bias=False) for _ in range(3))
        return g.pool(g.sequence_attention(*parts, heads=2, causal=causal))

    return build


def product(a, b):
    def build(g, x):
        left, right = (
            g.reshape(x, [4, 5] if a else [5, 4]),
            g.reshape(g.linear(x, 72), [18, 4] if b else [4, 18]),
        )
        return g.matmul(left, right, transpose_a=a, transpose_b=b)

    return build


# Each takes the graph and a tensor of 20 values.
LAYERS = {
    **{
        kind: lambda g, x, kind=kind: g.activation(x, kind)
        for kind in ("relu", "sigmoid", "tanh", "prelu", "dice", "exp", "abs")
    },
    **{kind: lambda g, x, kind=kind: g.activation(x * x + 0.5, kind) for kind in ("log", "sqrt")},
    **{
        f"{mode} over {axis}": lambda g, x, mode=mode, axis=axis: g.reduce(
            g.reshape(x, [2, 5, 2]), mode, axis
        )
        for mode in ("sum", "mean", "max")
        for axis in (0, 1, -1)
    },
    **{f"matmul {a} {b}": product(a, b) for a in (False, True) for b in (False, True)},
    "matmul with itself": lambda g, x: g.matmul(y := g.reshape(x, [4, 5]), y, transpose_b=True),
    "elu": lambda g, x: g.elu(x, 0.7),
    "bias": lambda g, x: g.bias(x),
    "linear": lambda g, x: g.linear(x, 7, "elu", bias=False, initializer=et.Normal(std=0.3)),
    "batch norm": lambda g, x: g.batch_norm(x),
    "batch norm of the input": lambda g, x: g.concat(
        [x, g.batch_norm(g["dense"]), g.layer_norm(g["dense"])]
    ),
    "layer norm": lambda g, x: g.layer_norm(x),
    "softmax": lambda g, x: g.softmax(g.reshape(x, [4, -1])),
    "arithmetic": lambda g, x: (1 - x) * x / (g.linear(x, 20, "sigmoid") + 1) - x,
    "stretching": lambda g, x: (
        (g.reshape(x, [4, 1, 5]) * g.reshape(g.linear(x, 12), [4, 3, 1])) + g.linear(x, 1)
    ),
    "multiply-add": lambda g, x: g.multiply_add(x, g.linear(x, 20), x),
    "cross": lambda g, x: g.cross(x, 2),
    "number_vectors": lambda g, x: g.number_vectors(x, 3),
    "fm": lambda g, x: g.fm(g.reshape(x, [4, 5])),
    "dot interaction": lambda g, x: g.dot_interaction(g.reshape(g.linear(x, 19 * 21), [19, 21])),
    "project": lambda g, x: g.project(g.reshape(x, [4, 5]), 19),
    "self-attention": lambda g, x: g.self_attention(
        *(g.reshape(g.linear(x * 3, 18 * 6), [18, 6]) for _ in range(3)), heads=2
    ),
    "self-attention of one tensor": lambda g, x: g.self_attention(
        y := g.reshape(x, [5, 4]), y, y, scale=2
    ),
    "compressed interaction": lambda g, x: g.compressed_interaction(
        g.compressed_interaction(y := g.reshape(x, [4, 5]), y, 3), y, 2
    ),
    "vectors of a list's ids": lambda g, x: g.pool(
        g.compressed_interaction(
            y := g.project(g.reshape(g.sequence("seen", 6), [2, 3]), 4),
            g.self_attention(y, y, y, 2),
            3,
        )
    ),
    "pool": lambda g, x: g.pool(g.linear(g.sequence("seen", 6), 3, "prelu")),
    "last of a list": lambda g, x: g.pool(g.linear(g.sequence("seen", 6), 3), "last"),
    "normalize": lambda g, x: g.normalize(x),
    "position": lambda g, x: g.pool((y := g.sequence("seen", 6)) * g.linear(g.position(y, 3), 6)),
    "running mean": lambda g, x: g.pool(g.running_mean(g.linear(listed(g, x), 19), 0.7)),
    "attention along a list": along_list(False),
    "causal attention": along_list(True),
    "attention": attend(False),
    "attention with softmax": attend(True),
}


def start(schema):
    graph = et.Graph(schema)
    rows = graph.embeddings(dim=6, initializer=et.Normal(std=0.5))
    return graph, graph.linear(graph.concat([rows, graph.dense(name="dense")]), 20)
