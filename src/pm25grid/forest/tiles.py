"""Prediction for a grid: 512 neighbouring cells of one day go down a tree together, as a mask of bits.

For each plane and cut, the mask of the tile's cells that go left is worked out once and serves every tree, so a
node costs two ANDs however many cells reach it. Cell `64 * j + i` of a tile is bit `j` of byte `i`.
"""

from typing import Any, NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from pm25grid.compiled import compiled, inlined
from pm25grid.forest.nodes import LEFT_LEAF, Trees
from pm25grid.forest.vectors import aligned, any_bit, full, gather, load, pointers, prefetch, store, view

TILE = 512
WORDS = TILE // 64  # in a mask
BATCH = 16  # trees that descend together, so that their waits for memory overlap
_QUEUE = BATCH * TILE + 1  # a tree cannot divide a tile into more parts than it has cells
_LEAVES = 2 * _QUEUE  # two levels of the walk come first, then the leaves
_DIGITS = 16  # masks kept for each tree while its leaves are numbered


class Block(NamedTuple):
    """The codes of some days and cells. A patch is the part of a tile that lies in one pixel of a predictor."""

    codes: np.ndarray  # uint8: for each plane and step, a code for each patch of the plane's layout
    offsets: np.ndarray  # int64 (days, planes): added to a patch's number, gives the place of its code
    first_patch: np.ndarray  # int64 (tiles + 1, planes)
    patches: np.ndarray  # int64 (patches, WORDS): masks
    planes: int
    days: int
    cells: int
    sums: np.ndarray  # float32 (days, cells rounded up to whole tiles)


class _Scratch(NamedTuple):
    cuts: np.ndarray  # (planes, 256) masks of the cells with a code up to the cut
    limits: np.ndarray  # (planes, 2): the first and last of those that are filled in
    loaded: np.ndarray  # the offset that each plane's masks were made from
    masks: np.ndarray
    visits: np.ndarray  # beside each mask: node << 4 | tree
    counts: np.ndarray
    digits: np.ndarray
    values: np.ndarray
    numbers: np.ndarray


@inlined
def _tabulate(block: Any, work: Any, plane: int, codes: Any, first: int, stop: int) -> Any:
    """Fill in the plane's masks, from an empty one below its lowest code to the whole tile, which is returned."""
    low, high = 255, 0
    for patch in range(first, stop):
        low, high = min(low, np.int64(codes[patch])), max(high, np.int64(codes[patch]))
    low = max(low - 1, 0)
    work.limits[2 * plane], work.limits[2 * plane + 1] = 256 * plane + low, 256 * plane + high
    cuts = work.cuts + plane * (256 * WORDS)
    running = full(WORDS, np.int64(0))
    for code in range(low, high + 1):
        store(cuts + code * WORDS, running)
    for patch in range(first, stop):
        cut = cuts + np.int64(codes[patch]) * WORDS
        store(cut, load(cut, WORDS) | load(block.patches + patch * WORDS, WORDS))
    for code in range(low, high + 1):
        running = running | load(cuts + code * WORDS, WORDS)
        store(cuts + code * WORDS, running)
    return running


@inlined
def _descend(words: Any, work: Any, walking: int) -> int:
    """Walk the queued visits to the leaves, a level at a time and without branches. Gives the end of the leaves."""
    level, leaves = 0, _LEAVES
    while walking > level:
        below = following = _QUEUE - level
        for i in range(level, walking):
            visit = work.visits[i]
            node = words + (visit >> 4)
            rule = np.int64(node[1])
            limits = work.limits + 2 * (rule >> 10)
            cut = min(max(rule >> 2, np.int64(limits[0])), np.int64(limits[1]))
            mask = load(work.masks + i * WORDS, WORDS)
            left = mask & load(work.cuts + cut * WORDS, WORDS)
            right = mask ^ left
            prefetch(node + node[0])
            visit += np.int64(node[0]) << 4

            leaf, taken = rule & LEFT_LEAF, any_bit(left)
            place = leaves if leaf else following
            store(work.masks + place * WORDS, left)
            work.visits[place] = visit + (leaf << 4) - 32
            leaves += taken & leaf
            following += taken & ~leaf

            leaf, taken = rule >> 1 & 1, any_bit(right)
            place = leaves if leaf else following
            store(work.masks + place * WORDS, right)
            work.visits[place] = visit
            leaves += taken & leaf
            following += taken & ~leaf
        level, walking = below, following
    return leaves


@inlined
def _number_leaves(values: Any, work: Any, leaves: int) -> None:
    """Give each tree's leaves Gray codes. One digit changes from leaf to leaf, so each costs a single XOR."""
    for i in range(_LEAVES, leaves):
        tree = work.visits[i] & 15
        count = work.counts[tree]
        work.counts[tree] = count + 1
        work.values[256 * tree + ((count ^ count >> 1) & 255)] = values[work.visits[i] >> 4]
        digits = work.digits + tree * (_DIGITS * WORDS)
        so_far = load(digits + (_DIGITS - 1) * WORDS, WORDS) | load(work.masks + i * WORDS, WORDS)
        store(digits + (_DIGITS - 1) * WORDS, so_far)
        changing = digits + trailing_zeros(count + 1) * WORDS
        store(changing, load(changing, WORDS) ^ so_far)


@inlined
def _swap(low: Any, high: Any, distance: int, pattern: int) -> tuple[Any, Any]:
    moved = ((low >> distance) ^ high) & pattern
    return low ^ (moved << distance), high ^ moved


@inlined
def _add_numbered(work: Any, tree: int, sums: Any) -> None:
    """Transpose the eight digits into a byte for each cell, and add the leaf that it names."""
    count = work.counts[tree]
    for half in range(0, WORDS, 4):
        digits = view(work.digits + (tree * _DIGITS * WORDS + half), np.uint64)
        a, b = _swap(load(digits, 4), load(digits + 8, 4), 1, 0x5555555555555555)
        c, d = _swap(load(digits + 16, 4), load(digits + 24, 4), 1, 0x5555555555555555)
        e, f = _swap(load(digits + 32, 4), load(digits + 40, 4), 1, 0x5555555555555555)
        g, h = _swap(load(digits + 48, 4), load(digits + 56, 4), 1, 0x5555555555555555)
        (a, c), (b, d) = _swap(a, c, 2, 0x3333333333333333), _swap(b, d, 2, 0x3333333333333333)
        (e, g), (f, h) = _swap(e, g, 2, 0x3333333333333333), _swap(f, h, 2, 0x3333333333333333)
        (a, e), (b, f) = _swap(a, e, 4, 0x0F0F0F0F0F0F0F0F), _swap(b, f, 4, 0x0F0F0F0F0F0F0F0F)
        (c, g), (d, h) = _swap(c, g, 4, 0x0F0F0F0F0F0F0F0F), _swap(d, h, 4, 0x0F0F0F0F0F0F0F0F)
        rows = a, b, c, d, e, f, g, h
        for j in range(8):
            # A leaf's cells took every change of digit after their own, up to the code of `count`.
            store(work.numbers + (64 * j + 8 * half), view(rows[j], np.uint8) ^ (count ^ count >> 1))
    values = work.values + 256 * tree
    for cell in range(0, TILE, 8):
        store(sums + cell, load(sums + cell, 8) + gather(values, load(work.numbers + cell, 8)))


@inlined
def _add_each(values: Any, work: Any, tree: int, leaves: int, sums: Any) -> None:
    """For a tree that scatters the tile over more leaves than a byte can number."""
    for i in range(_LEAVES, leaves):
        if work.visits[i] & 15 == tree:
            for word in range(WORDS):
                cells = work.masks[i * WORDS + word]
                while cells:
                    bit = trailing_zeros(cells)
                    sums[64 * (bit & 7) + 8 * word + (bit >> 3)] += values[work.visits[i] >> 4]
                    cells &= cells - 1


@compiled
def _add_block(forest: Trees, days_and_cells: Block, scratch: _Scratch) -> None:
    trees, block, work = pointers(forest), pointers(days_and_cells), pointers(scratch)
    values, tiles = view(trees.words, np.float32), (block.cells + TILE - 1) // TILE
    whole = full(WORDS, np.int64(0))
    for tile in range(tiles):
        first_patch = block.first_patch + tile * block.planes
        for day in range(block.days):
            for plane in range(block.planes):
                offset = block.offsets[day * block.planes + plane]
                if day == 0 or offset != work.loaded[plane]:
                    work.loaded[plane] = offset
                    first, stop = first_patch[plane], first_patch[block.planes + plane]
                    whole = _tabulate(block, work, plane, block.codes + offset, first, stop)
            sums = block.sums + (day * tiles + tile) * TILE
            for first in range(0, trees.count, BATCH):
                batch = min(BATCH, trees.count - first)
                for tree in range(batch):
                    work.visits[tree], work.counts[tree] = trees.roots[first + tree] << 4 | tree, 0
                    store(work.masks + tree * WORDS, whole)
                    digits = work.digits + tree * (_DIGITS * WORDS)
                    store(digits, full(64, np.int64(0)))
                    store(digits + (_DIGITS - 1) * WORDS, full(WORDS, np.int64(0)))
                leaves = _descend(trees.words, work, batch)
                _number_leaves(values, work, leaves)
                for tree in range(batch):
                    if work.counts[tree] < 256:
                        _add_numbered(work, tree, sums)
                    else:
                        _add_each(values, work, tree, leaves, sums)


def add_block(trees: Trees, block: Block) -> None:
    """Add to `block.sums` the leaves that its cell-days reach, in the order of the trees."""
    scratch = _Scratch(
        cuts=aligned(block.planes * 256 * WORDS, np.int64),
        limits=aligned(2 * block.planes, np.int32),
        loaded=aligned(block.planes, np.int64),
        masks=aligned(3 * _QUEUE * WORDS, np.int64),
        visits=aligned(3 * _QUEUE, np.int64),
        counts=aligned(BATCH, np.int64),
        digits=aligned(BATCH * _DIGITS * WORDS, np.int64),
        values=aligned(BATCH * 256, np.float32),
        numbers=aligned(TILE, np.uint8),
    )
    _add_block(trees, block, scratch)
