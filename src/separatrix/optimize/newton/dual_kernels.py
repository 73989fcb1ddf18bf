"""One epoch of dual coordinate ascent on sparse rows.

Each row's dual takes a Newton step towards the row's residual, and θ moves with it, by the inverse of a
diagonal metric. The intercept is θ's last row. The step's curvature is midway between that of the dual and
that of the residual, which keeps a row of high leverage from overshooting. If ``stiffness`` is not empty, it
gains each term's curvature, as it is when the rest of the row is free to give way.
An epoch visits the runs of rows in ``order``. It leaves in ``lags`` each one's squared distance of the duals
from the residuals, and returns the sum of the residuals' sizes and the most that a row moved its own score.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types

from separatrix.blocks.jit import inlined, ordered_kernel
from separatrix.blocks.lanes import WIDTH, Lanes, intrinsic, lane, lane_sum, lanes_of, load, prefetch, splat
from separatrix.blocks.row_kernels import Mixed, prefetch_row, prefetch_run, prefetch_terms, read_row
from separatrix.blocks.sparse_kernels import Buffers, four_terms, prefetch_line
from separatrix.blocks.vectors import Register, Vector, Writer
from separatrix.core.arrays import Array, Floats, Ints
from separatrix.optimize.losses.series_kernels import exp_of_lanes

Totals = tuple[float, float]

RUN = 8
"""Runs of so many rows come in random order: nearly as good as single rows, and kinder to the cache."""
_CACHED_TERMS = 100_000  # with more, prefetching their state saves more than it costs
_STRETCH = 1.3  # of an exact hinge step: neighbours undo part of each


@inlined
def _begin_run(X: Buffers | Mixed, order: Ints, now: int, labels: Ints, weights: Floats) -> tuple[Any, ...]:
    """Its first row, its length, and the first row of a whole run that is the next if it can be.

    Without prefetching, most of an epoch is spent waiting for rows.
    """
    whole = max(len(labels) - RUN, 0)
    near = min(order[min(now + 1, len(order) - 1)] * RUN, whole)
    prefetch_run(X, min(order[min(now + 2, len(order) - 1)] * RUN, whole), RUN)
    prefetch(labels, near)
    prefetch(weights, min(near, len(weights)))
    first = order[now] * RUN
    return np.uint64(first), np.uint64(min(RUN, len(labels) - first)), np.uint64(near)


@ordered_kernel
def follow(
    state: Array,
    held: Ints,
    anchor: Array,
    pulls: tuple[Array, Array],
    inverses: Array,
    base: Array,
    lead: float,
) -> None:
    """Anchor each ``held`` term where it is, and let it go as far as the old anchor's pull had kept it back.

    ``pulls`` are the old and the new. The anchor goes further by ``lead`` times the term's last move.
    A shift of all classes is undone, as only the penalty would undo it. The last terms' anchors move into
    ``base``: added to all of θ in single precision, most of their many steps would be lost.
    """
    outputs = anchor.shape[1]
    if outputs == 1:  # then every term is held, and short inner loops would take most of the time
        for j in range(len(anchor)):
            current, move = state[j, 0], state[j, 0] - anchor[j, 0]
            state[j, 0] += move * (pulls[0][j, 0] + lead * pulls[1][j, 0]) * inverses[j, 0]
            anchor[j, 0] = current + lead * move
        return
    for line, term in enumerate(held):
        shift, own = 0.0, line + len(base) - len(held) - 1
        for k in range(outputs):
            shift += np.float64(state[term, k]) + base[max(own, 0), k]
        shift /= outputs
        for k in range(outputs):
            current, move = state[term, k], state[term, k] - anchor[line, k]
            anchor[line, k] = current + lead * move - shift
            force = move * pulls[0][line, k] + (anchor[line, k] - current) * pulls[1][line, k]
            reached = np.float64(current) + force * inverses[line, k]
            if own > 0:
                old = np.float64(base[own, k])
                base[own, k] += anchor[line, k]
                anchor[line, k] -= base[own, k] - old
                reached -= base[own, k] - old
            state[term, k] = reached


@inlined
def _four_lines(X: Any, at: int, count: int) -> tuple[Any, Any, Any, Any]:
    (a, b, c, d), two = four_terms(X[1], at, count), np.uint64(2)
    return two * a, two * b, two * c, two * d


@inlined
def _add_products(X: Any, at: int, count: int, state: Floats, sums: tuple[Lanes, Lanes]) -> tuple[Any, Any]:
    """To a row's score and its leverage."""
    (a, b, c, d), one, values = _four_lines(X, at, count), np.uint64(1), load(X[0], at, count)
    score = sums[0] + values * lanes_of(state[a], state[b], state[c], state[d])
    return score, sums[1] + values * values * lanes_of(
        state[a + one], state[b + one], state[c + one], state[d + one]
    )


@inlined
def _move(X: Any, at: int, count: int, step: float, state: Floats) -> None:
    (a, b, c, d), one, values = _four_lines(X, at, count), np.uint64(1), load(X[0], at, count) * splat(step)
    state[a] += lane(values, 0) * state[a + one]
    state[b] += lane(values, 1) * state[b + one]
    state[c] += lane(values, 2) * state[c + one]
    state[d] += lane(values, 3) * state[d + one]


@inlined
def _score_and_leverage(X: Any, at: int, stop: int, state: Floats) -> tuple[float, float]:
    sums = splat(0.0), splat(0.0)
    while at + WIDTH < stop:
        sums = _add_products(X, at, WIDTH, state, sums)
        at += WIDTH
    if at < stop:
        sums = _add_products(X, at, stop - at, state, sums)
    return lane_sum(sums[0]), lane_sum(sums[1])


@inlined
def _move_row(X: Any, at: int, stop: int, step: float, state: Floats) -> None:
    while at + WIDTH < stop:
        _move(X, at, WIDTH, step, state)
        at += WIDTH
    if at < stop:
        _move(X, at, stop - at, step, state)


@ordered_kernel
def margin_epoch(
    X: Buffers | Mixed,
    order: Ints,
    lags: Floats,
    labels: Ints,
    weights: Floats,
    duals: Floats,
    state: Floats,
    stiffness: Array,
    is_hinge: bool,
) -> Totals:
    """For the logistic loss or the squared hinge. Empty ``weights`` are ones.

    Each line of ``state`` is (θ, inverse metric): what is read together lies together.
    """
    intercept, ease = state[-1, 0], state[-1, 1]
    flat, three = state.reshape(-1), np.uint64(3)
    mass = move = total = 0.0
    for now in range(len(order)):
        first, count, near = _begin_run(X, order, now, labels, weights)
        prefetch(duals, near)
        prefetch(duals, near + np.uint64(RUN - 1))
        lag = 0.0
        for k in range(count):
            i = first + k
            prefetch_row(X, near + k)
            if len(state) > _CACHED_TERMS:
                prefetch_terms(X, i + three if k + three < count else near + (k + three) % count, state, None)
            sign, weight, dual = 2.0 * labels[i] - 1, weights[i] if len(weights) else 1.0, duals[i]
            start, stop = read_row(X, i)
            score, leverage = _score_and_leverage(X, start, stop, flat)
            margin, leverage = sign * (score + intercept), leverage + ease
            if is_hinge:
                residual = 2 * weight * (1 - margin)
                change = max((residual - dual) * (_STRETCH / (1 + 2 * weight * leverage)), -dual)
                residual, curvature = max(residual, 0.0), 2.0 * weight * (dual + change > 0)
                mass += residual * (1 - margin) / 2
            else:
                # Each row waits for the last one's intercept, so the step has just one division.
                total_odds = 1.0 + np.exp(np.float32(min(margin, 80.0)))
                inverse = 1 / (weight + 1e-30) if len(weights) else 1.0
                middle, square = (weight + dual * total_odds) / 2, total_odds * total_odds
                curved = max(middle * (total_odds - middle * inverse), 0.0)
                change = (weight - dual * total_odds) * total_odds / (square + leverage * curved)
                residual, curvature = weight / total_odds, curved / square
                mass += residual
            if change != 0:
                lag, move = lag + (residual - dual) ** 2, max(move, abs(change) * leverage)
                duals[i] += change
                intercept += change * sign * ease
                _move_row(X, start, stop, change * sign, flat)
            if len(stiffness):
                felt = curvature / (1 + leverage * curvature)
                total += felt
                for at in range(np.uint64(start), np.uint64(stop)):
                    stiffness[X[1][at], 0] += felt * X[0][at] * X[0][at]
        lags[order[now]] = lag
    state[-1, 0] = intercept
    if len(stiffness):
        stiffness[-1, 0] += total
    return mass, move


@intrinsic
def _visit(
    typing: Any,
    lanes: Any,
    tables: Any,
    cells: Any,
    places: Any,
    count: Any,
    row: Any,
    label: Any,
    weight: Any,
) -> Any:
    """One row of softmax, over vectors of ``len(lanes)`` classes.

    ``tables`` are θ, the inverses, the stiffness, the duals, room for four lines and the base that is added
    to θ. For each of ``count`` cells, ``cells`` has its value and that times its scale, and ``places`` its
    term, its line of the inverses and the stiffness, and its line of the base.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        write, (count, row, label, weight) = (
            Writer(context, builder, types.float32, len(lanes)),
            arguments[4:],
        )
        matrices = [builder.extract_value(arguments[1], at) for at in range(len(tables))]
        in_theta, in_inverses, in_stiffness, in_duals, in_room, in_base = (
            write.places(tables[0], m) for m in matrices
        )
        in_cells, in_places = map(write.places, (cells, places), arguments[2:4])
        zero, width = count.type(0), write.shape(tables[0], matrices[0])[1]
        is_measured = builder.icmp_signed(">", write.shape(tables[0], matrices[2])[0], zero)
        weight, label = write.splat(weight), write.splat(builder.sitofp(label, write.kind.element))

        def for_cells(at: Any, body: Callable[..., None]) -> None:
            with write.loop(count) as cell:
                value, scaled = (write.splat(builder.load(in_cells(cell, zero, 0, by))) for by in (0, 1))
                term, line, own = (builder.load(in_places(cell, zero, 0, by)) for by in range(3))
                body(value, scaled * write.load(in_inverses(line, at)), term, line, own)

        def is_true(at: Any) -> Any:
            return (write.splat(builder.sitofp(at, write.kind.element)) + write.counting).equals(label)

        def room(at: Any) -> list[Any]:
            return [in_room(zero, at, line) for line in range(4)]

        top = Register(write.zeros - 1e30)
        with write.loop(width, write.lanes) as at:
            score, leverage = Register(write.zeros), Register(write.zeros)

            def gather(value: Vector, ease: Vector, term: Any, line: Any, own: Any) -> None:
                score.now += value * (write.load(in_theta(term, at)) + write.load(in_base(own, at)))
                leverage.now += value * ease

            for_cells(at, gather)
            write.store(room(at)[0], score.now)
            write.store(room(at)[1], leverage.now)
            top.now = top.now.maximum(score.now)
        highest, total, others = write.across(top.now, Vector.maximum), *map(Register, [write.zeros] * 2)
        with write.loop(width, write.lanes) as at:
            odds = exp_of_lanes(write.load(room(at)[0]) - highest)
            write.store(room(at)[0], odds)
            total.now += odds
            others.now += write.zeros.where(is_true(at), odds)
        share = weight / write.across(total.now, Vector.__add__)
        wrong = share * write.across(others.now, Vector.__add__)

        # The step solves (I + (diag(q) − q·qᵀ/weight)·diag(leverage))·step = lag, and sums to zero.
        excess, slack, discrepancy, move = map(Register, [write.zeros] * 4)
        with write.loop(width, write.lanes) as at:
            chance = share * write.load(room(at)[0])
            lag = wrong.where(is_true(at), write.zeros - chance) - write.load(in_duals(row, at))
            middle = (chance + lag * 0.5).maximum(write.zeros)
            give = (write.zeros + 1) / (write.load(room(at)[1]) * middle + 1)
            write.store(room(at)[2], give * lag)
            write.store(room(at)[3], give * middle)
            excess.now += give * lag
            slack.now += give * middle
            discrepancy.now += lag * lag
        inverse = (write.zeros + 1) / (write.across(slack.now, Vector.__add__) + 1e-30)
        pull = write.across(excess.now, Vector.__add__) * inverse
        with write.loop(width, write.lanes) as at:
            reach, lag, felt = (write.load(place) for place in room(at)[1:])
            step, felt = lag - felt * pull, felt - felt * felt * inverse
            write.add_to(in_duals(row, at), step)
            move.now = move.now.maximum(step * reach).maximum(write.zeros - step * reach)
            for_cells(at, lambda value, ease, term, *_: write.add_to(in_theta(term, at), ease * step))
            with builder.if_then(is_measured):
                for_cells(
                    at,
                    lambda value, ease, term, line, _: write.add_to(
                        in_stiffness(line, at), value * value * felt
                    ),
                )
        found = write.across(discrepancy.now, Vector.__add__), wrong, write.across(move.now, Vector.maximum)
        return context.make_tuple(builder, signature.return_type, [each.first() for each in found])

    index = types.intp
    return types.UniTuple(types.float32, 3)(
        lanes, tables, cells, places, index, index, index, types.float32
    ), generate


@ordered_kernel
def softmax_epoch(
    X: Buffers | Mixed,
    order: Ints,
    lags: Floats,
    labels: Ints,
    weights: Floats,
    terms: Array,
    lanes: Any,
    tables: Any,
    longest: int,
) -> Totals:
    """For softmax, in single precision. ``tables`` are those of ``_visit``, padded to whole vectors.

    A line of ``terms`` is (scale, line): the term's inverse metric is that line of the inverses, so scaled.
    """
    data, indices, theta, last = X[0], X[1], tables[0], len(terms) - 1
    cells, places = np.ones((longest + 1, 2), np.float32), np.empty((longest + 1, 3), np.intp)
    unbased = len(tables[1]) - len(tables[5])
    cells[0, 1], places[0, 0], places[0, 1] = terms[last, 0], last, terms[last, 1]
    places[0, 2] = places[0, 1] - unbased
    mass = move = 0.0
    one, is_far = np.uint64(1), tables[1].size > _CACHED_TERMS
    for now in range(len(order)):
        first, rows, near = _begin_run(X, order, now, labels, weights)
        lag = 0.0
        for k in range(rows):
            i = first + k
            prefetch_row(X, near + k)
            prefetch_line(tables[3], near + k)
            if theta.size > 2 * _CACHED_TERMS:
                prefetch_terms(X, i + one if k + one < rows else near, terms, theta)
            (start, stop), count = read_row(X, i), one
            for at in range(np.uint64(start), np.uint64(stop)):
                cells[count, 0], cells[count, 1] = data[at], data[at] * terms[indices[at], 0]
                places[count, 0], places[count, 1] = indices[at], terms[indices[at], 1]
                places[count, 2] = max(places[count, 1] - unbased, 0)
                if is_far:
                    prefetch_line(tables[1], places[count, 1])
                count += one
            found = _visit(
                lanes, tables, cells, places, count, i, labels[i], weights[i] if len(weights) else 1.0
            )
            lag, mass, move = lag + found[0], mass + found[1], max(move, found[2])
        lags[order[now]] = lag
    return mass, move
