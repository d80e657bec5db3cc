"""Triton kernels for a network with two hidden layers. `dense.py` launches them.

A program works on tiles that have one sample in each row, and its activations never leave the chip.
Every width is padded to a power of two. Nothing is added atomically, so results repeat to the bit.
"""

# ruff: noqa: ANN001, ANN201, ANN202
# mypy: ignore-errors
# Triton reads annotations as types of its own.

import triton
import triton.language as tl


@triton.jit
def _dot(a, b, total, DOT: tl.constexpr):
    if DOT == "bf16":
        return tl.dot(a.to(tl.bfloat16), b.to(tl.bfloat16), total)
    else:  # noqa: RET505
        return tl.dot(a, b, total, input_precision=DOT)


@triton.jit
def _activate(z, ACTIVATION: tl.constexpr):
    if ACTIVATION == "tanh":
        h = 1 - 2 / (tl.exp2(z * 2.8853900817779268) + 1)
    elif ACTIVATION == "relu":
        h = tl.where(z < 0, 0, z)
    else:
        h = tl.where(z > 0, z, tl.exp(z) - 1)
    return h


@triton.jit
def _back_through(gradient, h, ACTIVATION: tl.constexpr):
    """Backpropagate `gradient` through the activation whose output was `h`."""
    if ACTIVATION == "tanh":
        gradient *= 1 - h * h
    elif ACTIVATION == "relu":
        gradient = tl.where(h > 0, gradient, 0)
    else:
        gradient = tl.where(h > 0, gradient, gradient * (h + 1))
    return gradient


@triton.jit
def _load_layer(
    at, INS: tl.constexpr, OUTS: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr
):
    """Load (OUTS, INS) weights, transposed and padded to (ROWS, COLUMNS), and their biases."""
    i, o = tl.arange(0, ROWS)[:, None], tl.arange(0, COLUMNS)[None, :]
    weights = tl.load(at + o * INS + i, (i < INS) & (o < OUTS), 0)
    return weights, tl.load(at + OUTS * INS + o, o < OUTS, 0)


@triton.jit
def _store_weights(at, values, INS: tl.constexpr, OUTS: tl.constexpr):
    i, o = tl.arange(0, values.shape[0])[:, None], tl.arange(0, values.shape[1])[None, :]
    tl.store(at + o * INS + i, values, (i < INS) & (o < OUTS))


@triton.jit
def _store_vector(at, values, COUNT: tl.constexpr):
    n = tl.arange(0, values.shape[0])
    tl.store(at + n, values, n < COUNT)


@triton.jit
def _layer(x, weights, biases, DOT: tl.constexpr):
    return _dot(x, weights, None, DOT) + biases


@triton.jit
def _load_rows(view, learner, samples, valid, COUNT: tl.constexpr, WIDTH: tl.constexpr):
    """Load a (samples, WIDTH) tile of a (P, COUNT, S) tensor, given as a pointer and strides."""
    entry = tl.arange(0, WIDTH)[None, :]
    at = view[0] + learner * view[1] + entry.to(tl.int64) * view[2] + samples[:, None] * view[3]
    return tl.load(at, valid[:, None] & (entry < COUNT), 0)


@triton.jit
def _load_column(view, learner, samples, valid):
    return tl.load(view[0] + learner * view[1] + samples * view[3], valid, 0)


@triton.jit(do_not_specialize=["count", "stride"])
def forward(
    genomes,
    stride,
    inputs,
    outputs,
    count,
    IN: tl.constexpr,
    FIRST: tl.constexpr,
    SECOND: tl.constexpr,
    OUT: tl.constexpr,
    IN_PAD: tl.constexpr,
    HIDDEN_PAD: tl.constexpr,
    OUT_PAD: tl.constexpr,
    ACTIVATION: tl.constexpr,
    DOT: tl.constexpr,
    TILE: tl.constexpr,
):
    """Run the network on (P, IN, count) inputs, and write contiguous (P, OUT, count) outputs."""
    programs, learner = tl.num_programs(1), tl.program_id(0).to(tl.int64)
    at = genomes + learner * stride
    w1, b1 = _load_layer(at, IN, FIRST, IN_PAD, HIDDEN_PAD)
    at += (IN + 1) * FIRST
    w2, b2 = _load_layer(at, FIRST, SECOND, HIDDEN_PAD, HIDDEN_PAD)
    w3, b3 = _load_layer(at + (FIRST + 1) * SECOND, SECOND, OUT, HIDDEN_PAD, OUT_PAD)
    entry = tl.arange(0, OUT_PAD)[None, :]
    for start in range(tl.program_id(1) * TILE, count, programs * TILE):
        samples = start + tl.arange(0, TILE)
        valid = samples < count
        x = _load_rows(inputs, learner, samples, valid, IN, IN_PAD)
        h1 = _activate(_layer(x, w1, b1, DOT), ACTIVATION)
        h2 = _activate(_layer(h1, w2, b2, DOT), ACTIVATION)
        address = outputs + (learner * OUT + entry) * count + samples[:, None]
        tl.store(address, _layer(h2, w3, b3, DOT), valid[:, None] & (entry < OUT))


@triton.jit
def _choice(logits, in_choice):
    """Return one choice's log-probabilities, 0 outside the (1, ·) `in_choice`, and its entropy."""
    logits = tl.where(in_choice, logits, -float("inf"))
    logits -= tl.max(logits, 1)[:, None]
    logs = tl.where(in_choice, logits - tl.log(tl.sum(tl.exp(logits), 1))[:, None], 0)
    return logs, -tl.sum(tl.exp(logs) * logs, 1)


@triton.jit
def _distribution(
    out,
    log_std,
    actions,
    mask,
    learner,
    samples,
    valid,
    CONTINUOUS: tl.constexpr,
    EDGES: tl.constexpr,
):
    """Compute `ActionHead.log_prob_and_entropy`, and what its backward pass needs.

    Returns the log-probability, the entropy, the derivative of each by the outputs, and the
    standardised continuous actions z.
    """
    entry = tl.arange(0, out.shape[1])[None, :]
    log_prob, entropy = tl.zeros([out.shape[0]], tl.float32), tl.zeros([out.shape[0]], tl.float32)
    d_log_prob, d_entropy, z = tl.zeros_like(out), tl.zeros_like(out), tl.zeros_like(out)
    if CONTINUOUS > 0:
        raw = _load_rows(actions, learner, samples, valid, CONTINUOUS, out.shape[1])
        z = tl.where(entry < CONTINUOUS, (raw - out) * tl.exp(-log_std), 0)
        scale = tl.sum(log_std) + CONTINUOUS * 0.9189385332046727
        log_prob += -0.5 * tl.sum(z * z, 1) - scale
        entropy += scale + 0.5 * CONTINUOUS
        d_log_prob = z * tl.exp(-log_std)
    if mask is not None:
        at = mask[0] + learner * mask[1] + samples[:, None] * mask[3]
        option = (entry - CONTINUOUS).to(tl.int64)
        there = valid[:, None] & (option >= 0) & (entry < EDGES[len(EDGES) - 1])
        allowed = tl.load(at + option * mask[2], there, 1) != 0
        out = tl.where(allowed, out, -1e9)
    for n in tl.static_range(len(EDGES) - 1):
        in_choice = (entry >= EDGES[n]) & (entry < EDGES[n + 1])
        logs, choice_entropy = _choice(out, in_choice)
        at = actions[0] + learner * actions[1] + samples * actions[3]
        index = tl.load(at + tl.cast(CONTINUOUS + n, tl.int64) * actions[2], valid, 0)
        taken = entry == EDGES[n] + index.to(tl.int32)[:, None]
        log_prob += tl.sum(tl.where(taken, logs, 0), 1)
        entropy += choice_entropy
        probs = tl.exp(logs)
        d_log_prob = tl.where(in_choice, taken.to(tl.float32) - probs, d_log_prob)
        d_entropy = tl.where(in_choice, -probs * (logs + choice_entropy[:, None]), d_entropy)
    if mask is not None:
        d_log_prob, d_entropy = (
            tl.where(allowed, d_log_prob, 0),
            tl.where(allowed, d_entropy, 0),
        )
    return log_prob, entropy, d_log_prob, d_entropy, z


@triton.jit(do_not_specialize=["count", "stride", "sums_stride", "chosen", "entropy_coef"])
def gradient(
    genomes,
    stride,
    sums,
    sums_stride,
    totals,
    chosen,
    count,
    inputs,
    weights,
    targets,
    actions,
    log_probs,
    mask,
    entropy_coef,
    kl_coefs,
    clip,
    RUN: tl.constexpr,
    CONTINUOUS: tl.constexpr,
    EDGES: tl.constexpr,
    IN: tl.constexpr,
    FIRST: tl.constexpr,
    SECOND: tl.constexpr,
    OUT: tl.constexpr,
    IN_PAD: tl.constexpr,
    HIDDEN_PAD: tl.constexpr,
    OUT_PAD: tl.constexpr,
    ACTIVATION: tl.constexpr,
    DOT: tl.constexpr,
    TILE: tl.constexpr,
):
    """Run the forward pass, `StackedPPO.loss` and the backward pass on `count` samples.

    The samples are the `chosen` runs of RUN neighbours. `targets` are an actor's advantages, or a
    critic's value targets if there are no `actions`. Each program writes one row: its gradient to
    `sums`, and its part of the four metrics and of the samples' weight to `totals`. These are sums,
    which the caller divides by the weight.
    """
    programs, learner = tl.num_programs(1), tl.program_id(0).to(tl.int64)
    AT_SECOND: tl.constexpr = (IN + 1) * FIRST
    AT_HEAD: tl.constexpr = AT_SECOND + (FIRST + 1) * SECOND
    AT_LOG_STD: tl.constexpr = AT_HEAD + (SECOND + 1) * OUT
    at = genomes + learner * stride
    w1, b1 = _load_layer(at, IN, FIRST, IN_PAD, HIDDEN_PAD)
    w2, b2 = _load_layer(at + AT_SECOND, FIRST, SECOND, HIDDEN_PAD, HIDDEN_PAD)
    w3, b3 = _load_layer(at + AT_HEAD, SECOND, OUT, HIDDEN_PAD, OUT_PAD)
    entry = tl.arange(0, OUT_PAD)[None, :]
    log_std = tl.load(at + AT_LOG_STD + entry, entry < CONTINUOUS, 0)
    bonus, penalty = tl.load(entropy_coef), tl.load(kl_coefs + learner)

    dw1 = tl.zeros([HIDDEN_PAD, IN_PAD], tl.float32)
    dw2 = tl.zeros([HIDDEN_PAD, HIDDEN_PAD], tl.float32)
    dw3 = tl.zeros([HIDDEN_PAD, OUT_PAD], tl.float32)
    db2 = tl.zeros([HIDDEN_PAD], tl.float32)
    db3, d_log_std = tl.zeros([TILE, OUT_PAD], tl.float32), tl.zeros([TILE, OUT_PAD], tl.float32)
    losses, entropies = tl.zeros([TILE], tl.float32), tl.zeros([TILE], tl.float32)
    kls, counted = tl.zeros([TILE], tl.float32), tl.zeros([TILE], tl.float32)
    for start in range(tl.program_id(1) * TILE, count, programs * TILE):
        samples = start + tl.arange(0, TILE)
        valid = samples < count
        samples = tl.load(chosen + samples // RUN, valid, 0) * RUN + samples % RUN
        # One more input, which is always 1, makes the first biases' gradient part of a product.
        x = _load_rows(inputs, learner, samples, valid, IN, IN_PAD)
        x = tl.where(tl.arange(0, IN_PAD)[None, :] == IN, 1, x)
        weight = _load_column(weights, learner, samples, valid)
        target = _load_column(targets, learner, samples, valid)
        h1 = _activate(_layer(x, w1, b1, DOT), ACTIVATION)
        h2 = _activate(_layer(h1, w2, b2, DOT), ACTIVATION)
        out = _layer(h2, w3, b3, DOT)

        if actions is None:
            error = tl.sum(out, 1) - target
            losses += 0.5 * error * error * weight
            d_out = tl.where(entry == 0, (error * weight)[:, None], 0)
        else:
            log_prob, entropy, d_log_prob, d_entropy, z = _distribution(
                out, log_std, actions, mask, learner, samples, valid, CONTINUOUS, EDGES
            )
            change = log_prob - _load_column(log_probs, learner, samples, valid)
            log_ratio = tl.clamp(change, -20, 20, tl.PropagateNan.ALL)
            ratio = tl.exp(log_ratio)
            surrogate, clipped = ratio * target, tl.clamp(ratio, 1 - clip, 1 + clip) * target
            losses -= tl.minimum(surrogate, clipped) * weight
            entropies += entropy * weight
            kls += (ratio - 1 - log_ratio) * weight
            d_loss = penalty * (ratio - 1) - tl.where(surrogate <= clipped, surrogate, 0)
            d_loss = tl.where(tl.abs(change) > 20, 0, d_loss * weight)[:, None]
            d_out = d_loss * d_log_prob - bonus * weight[:, None] * d_entropy
            if CONTINUOUS > 0:
                d_log_std += d_loss * (z * z - 1) - bonus * weight[:, None]
        counted += weight

        db3 += d_out
        dw3 = _dot(tl.trans(h2), d_out, dw3, DOT)
        dz2 = _back_through(_dot(d_out, tl.trans(w3), None, DOT), h2, ACTIVATION)
        db2 += tl.sum(dz2, 0)
        dw2 = _dot(tl.trans(h1), dz2, dw2, DOT)
        dz1 = _back_through(_dot(dz2, tl.trans(w2), None, DOT), h1, ACTIVATION)
        dw1 = _dot(tl.trans(dz1), x, dw1, DOT)

    row = (learner * programs + tl.program_id(1)) * sums_stride
    at = sums + row
    _store_weights(at, tl.trans(dw1), IN, FIRST)
    db1 = tl.sum(tl.where(tl.arange(0, IN_PAD)[None, :] == IN, dw1, 0), 1)
    _store_vector(at + IN * FIRST, db1, FIRST)
    _store_weights(at + AT_SECOND, dw2, FIRST, SECOND)
    _store_vector(at + AT_HEAD - SECOND, db2, SECOND)
    _store_weights(at + AT_HEAD, dw3, SECOND, OUT)
    _store_vector(at + AT_LOG_STD - OUT, tl.sum(db3, 0), OUT)
    at = totals + row
    if actions is None:
        tl.store(at + 1, tl.sum(losses))
    else:
        _store_vector(sums + row + AT_LOG_STD, tl.sum(d_log_std, 0), CONTINUOUS)
        tl.store(at, tl.sum(losses))
        tl.store(at + 2, tl.sum(entropies))
        tl.store(at + 3, tl.sum(kls))
    tl.store(at + 4, tl.sum(counted))
