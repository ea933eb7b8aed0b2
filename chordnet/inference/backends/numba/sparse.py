"""A dense chain's recursions in log space on the CPU, over only the transitions that are possible.

Rows end up here when scaled probabilities underflow, which is usual in left-to-right and banded chains. The states
are taken a vector at a time, and each vector has as many layers of edges as the most that reach one of its states.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from chordnet.inference.backends.numba.simd import (
    Pointer,
    address,
    ahead,
    compactly,
    exp,
    inline,
    kernel,
    lanes,
    larger,
    load,
    load_some,
    log,
    part,
    splat,
    store,
    total,
)
from chordnet.inference.backends.numba.tiles import Chain, begin_of, length_of, start_of
from chordnet.inference.backends.numba.vectors import added, drawn_place, fill, padded, peak

_LOWEST = -1e300  # Stands in for -inf as a maximum, so that differences from it are defined.


class _Edges(NamedTuple):
    """Table k's edges into vector v run from ``firsts[k, v]`` to ``firsts[k, v + 1]``, a lane for each state."""

    firsts: np.ndarray
    sources: np.ndarray
    log_weights: np.ndarray


@part
def _edges(tables: np.ndarray, states: int) -> _Edges:
    """``tables`` is [table, from * to]."""
    compactly()
    vector = lanes(address(tables))
    vectors = padded(states, address(tables)) // vector
    firsts = np.empty((len(tables), vectors + 1), np.int64)
    size = 0
    for index in range(len(tables)):
        firsts[index, 0] = size
        for column in range(vectors):
            layers = 0
            for state in range(column * vector, min(states, (column + 1) * vector)):
                degree = 0
                for source in range(states):
                    degree += tables[index, source * states + state] != -math.inf
                layers = max(layers, degree)
            size += layers * vector
            firsts[index, column + 1] = size
    sources, log_weights = np.zeros(size, np.int32), np.full(size, -math.inf)
    for index in range(len(tables)):
        for state in range(states):
            edge = firsts[index, state // vector] + state % vector
            for source in range(states):
                if tables[index, source * states + state] != -math.inf:
                    sources[edge], log_weights[edge] = source, tables[index, source * states + state]
                    edge += vector
    return _Edges(firsts, sources, log_weights)


@inline
def _gather_terms(edges: _Edges, table: int, message: Pointer, terms: Pointer) -> Pointer:
    """Give each of a table's edges its source's message plus its weight. Return ``terms``, to index by edge."""
    firsts, sources, log_weights = address(edges.firsts[table]), address(edges.sources), address(edges.log_weights)
    by_edge = ahead(terms, -firsts[0])
    for edge in range(firsts[0], firsts[edges.firsts.shape[1] - 1]):
        by_edge[edge] = message[sources[edge]] + log_weights[edge]
    return by_edge


@inline
def _log_total(message: Pointer, width: int) -> float:
    top, sums = peak(message, width), splat(message, 0.0)
    for at in range(0, width, lanes(message)):
        sums = sums + exp(load(message, at) - splat(message, top))
    return top + math.log(total(sums))


@part
def _filter(chain: Chain, row: int, edges: _Edges, normalises: bool, work: np.ndarray, terms: Pointer) -> float:
    """Fill ``work`` [slot or 1, 2, width] with each message and its push, and return the score.

    Unless it ``normalises``, only the last message sums to one. The others have a peak of one.
    """
    states, width, vector = chain.log_emission.shape[2], work.shape[2], lanes(terms)
    begin, length = begin_of(chain, row), length_of(chain, row)
    score = 0.0
    pushed = start_of(chain.log_start, row)
    for slot in range(begin, length):
        message = ahead(address(work), slot * 2 * width if len(work) > 1 else 0)
        evidence = ahead(address(chain.log_emission), (row * chain.log_emission.shape[1] + slot) * states)
        for at in range(0, width, vector):
            store(message, at, load_some(pushed, at, states - at) + load_some(evidence, at, states - at))
        scale = _log_total(message, width) if normalises or slot + 1 == length else peak(message, width)
        score += math.nan if math.isnan(added(message, width)) else scale
        for at in range(0, width if scale != -math.inf else 0, vector):
            store(message, at, load(message, at) - splat(message, scale))
        if slot + 1 == length:
            break
        table, pushed = chain.schedule[slot % len(chain.schedule)], ahead(message, width)
        firsts, by_edge = address(edges.firsts[table]), _gather_terms(edges, table, message, terms)
        for column in range(width // vector):
            top, sums = splat(terms, _LOWEST), splat(terms, 0.0)
            for edge in range(firsts[column], firsts[column + 1], vector):
                top = larger(load(by_edge, edge), top)
            for edge in range(firsts[column], firsts[column + 1], vector):
                sums = sums + exp(load(by_edge, edge) - top)
            store(pushed, column * vector, top + log(sums))
    return score


@part
def _smooth(
    chain: Chain, row: int, edges: _Edges, work: np.ndarray, terms: Pointer, smoothing: Any, uses: np.ndarray
) -> None:
    """Pass each flow back along its edges. These shares are probabilities, so they need no logarithms."""
    weights, sources, flows = smoothing
    states, width, vector = chain.log_emission.shape[2], work.shape[2], lanes(terms)
    begin, length = begin_of(chain, row), length_of(chain, row)
    flow, later = np.zeros(width), np.zeros(width)
    origins = address(edges.sources)
    flows[row] = 0
    for slot in range(length - 1, begin - 1, -1):
        message, pushed = address(work[slot, 0]), address(work[slot, 1])
        if slot + 1 == length:
            for state in range(states):
                flow[state] = (weights[row] if len(weights) else 1.0) * math.exp(message[state])
        else:
            table = chain.schedule[slot % len(chain.schedule)]
            firsts, by_edge = address(edges.firsts[table]), _gather_terms(edges, table, message, terms)
            for column in range(width // vector):
                arriving = load(address(later), column * vector)
                whole = larger(load(pushed, column * vector), splat(terms, _LOWEST))
                for edge in range(firsts[column], firsts[column + 1], vector):
                    carried = arriving * exp(load(by_edge, edge) - whole)
                    store(by_edge, edge, carried)
                    store(address(uses), edge, load(address(uses), edge) + carried)
            fill(address(flow), width, 0.0)
            for edge in range(firsts[0], firsts[width // vector]):
                address(flow)[origins[edge]] += by_edge[edge]
        for state in range(states):
            flow[state] += sources[row, slot, state] if len(sources) else 0.0
            flows[row, slot, state] = flow[state]
        flow, later = later, flow


@part
def _draw(chain: Chain, row: int, edges: _Edges, work: np.ndarray, terms: Pointer, drawing: Any) -> None:
    compactly()
    uniforms, paths = drawing
    width, vector, length = work.shape[2], lanes(terms), length_of(chain, row)
    for draw in range(paths.shape[1]):
        state = 0
        for slot in range(length - 1, -1, -1):
            message, first, count = address(work[slot, 0]), 0, width
            if slot + 1 == length:
                for at in range(0, width, vector):
                    store(terms, at, exp(load(message, at)))
            else:
                firsts = edges.firsts[chain.schedule[slot % len(chain.schedule)]]
                first = firsts[state // vector] + state % vector
                count = (firsts[state // vector + 1] - firsts[state // vector]) // vector
                for layer in range(count):
                    edge = first + layer * vector
                    terms[layer] = message[edges.sources[edge]] + edges.log_weights[edge] - work[slot, 1, state]
                for at in range(0, count, vector):
                    store(terms, at, exp(load_some(terms, at, count - at)))
            chosen = drawn_place(terms, padded(count, terms), uniforms[row, draw, slot])
            state = chosen if slot + 1 == length else edges.sources[first + chosen * vector]
            paths[row, draw, slot] = state


@part
def _add_counts(edges: _Edges, uses: np.ndarray, states: int, counts: np.ndarray) -> None:
    compactly()
    vector = lanes(address(uses))
    for table in range(len(counts)):
        for state in range(states):
            firsts = edges.firsts[table]
            for edge in range(firsts[state // vector] + state % vector, firsts[state // vector + 1], vector):
                counts[table, edges.sources[edge] * states + state] += uses[edge]


@kernel
def posterior(
    chain: Chain,
    stretch: tuple[int, int, int],
    scores: np.ndarray,
    predictions: Any,
    drawing: Any,
    smoothing: Any,
    counts: Any,
) -> None:
    """Do a stretch of rows, with the stages that ``sweeps.posterior`` has."""
    compactly()
    _, time, states = chain.log_emission.shape
    width = padded(states, address(scores))
    keeps = predictions is not None or drawing is not None or smoothing is not None
    work = np.empty((time if keeps else 1, 2, width))
    terms = np.empty(states * width + width)
    row, stop_row, _ = stretch
    while row < stop_row:
        first_table = row // chain.set_rows * chain.set_tables
        edges = _edges(chain.first_tables[first_table : first_table + chain.set_tables], states)
        uses = np.zeros(len(edges.sources))
        while row < stop_row and row // chain.set_rows * chain.set_tables == first_table:
            scores[row] = _filter(chain, row, edges, predictions is not None, work, address(terms))
            if predictions is not None:
                for slot in range(begin_of(chain, row), length_of(chain, row) - 1):
                    predictions[1][row, slot] = 0
                    for state in range(states):
                        predictions[0][row, slot, state] = work[slot, 1, state]
            if drawing is not None:
                drawing[1][row] = -1
                if scores[row] > -math.inf:
                    _draw(chain, row, edges, work, address(terms), drawing)
            if smoothing is not None:
                _smooth(chain, row, edges, work, address(terms), smoothing, uses)
            row += 1
        if counts is not None:
            _add_counts(edges, uses, states, counts[0][first_table : first_table + chain.set_tables])
