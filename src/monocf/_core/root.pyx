"""Make the first box of a row, by walking each tree with the columns that cannot change held at the row's values."""

from libc.stdint cimport int64_t, uint8_t

from monocf._core.box cimport (
    Cell, Edge, Factor, Multiplier, Variable, is_change, is_member, make_room, new_box,
)
from monocf._core.ensemble cimport LEAF, Ensemble, Node, goes_left, missing_bin
from monocf._core.memory cimport reserve
from monocf._core.state cimport Feature, Search


cdef Box* root_box(Walk* walk, double incumbent, const int* limit) except NULL nogil:
    """The points within the incumbent cost, and between the row and `limit` if that is given.

    The box has no runs or prices yet: `shrink` makes those.
    """
    cdef Boxes* boxes = walk.boxes
    cdef const Search* search = boxes.search
    cdef Box* box = new_box(boxes)
    cdef int which, v
    cdef int64_t tree
    walk.box, walk.incumbent = box, incumbent
    box.cost_price = box.change_price = Multiplier(0, 0)
    for v in range(boxes.n_variables):
        _add_variable(walk, v, limit)
    for which in range(search.ensemble.n_sums):
        box.constants[which] = search.row.offsets[which] if search.goal.smooth else 0
        for tree in range(search.ensemble.sum_starts[which], search.ensemble.sum_starts[which + 1]):
            _add_tree(walk, which, tree)
    for v in range(box.n_cells * search.ensemble.n_sums):
        box.folded[v] = 0
    return box


cdef int _add_variable(Walk* walk, int v, const int* limit) except -1 nogil:
    cdef Box* box = walk.box
    cdef const Search* search = walk.boxes.search
    cdef Variable* variable = &box.variables[v]
    cdef int bin, n_bins
    variable.first_cell = variable.cheapest = box.n_cells
    if v < search.n_features:
        _add_positions(walk, variable, &search.features[v], limit + v if limit != NULL else NULL)
    else:
        n_bins = missing_bin(&search.ensemble, search.formulas.targets[v - search.n_features]) + 1
        for bin in range(n_bins):
            _add_cell(walk, 0, bin, 0)
    variable.end_cell = box.n_cells
    walk.current[v].first_cell, walk.current[v].end_cell = variable.first_cell, variable.end_cell
    walk.current[v].members = -1
    return 0


cdef int _add_positions(Walk* walk, Variable* variable, const Feature* feature, const int* limit) except -1 nogil:
    cdef Box* box = walk.box
    cdef Cell* last
    cdef int low = feature.lowest, high = feature.highest, position
    if limit != NULL:
        low, high = min(limit[0], 0), max(limit[0], 0)
    for position in range(low, high + 1):
        if feature.at[position].cost > walk.incumbent:
            continue
        if limit != NULL and feature.nominal and position != 0 and position != limit[0]:
            continue
        if position == 0:
            variable.cheapest = box.n_cells
        if box.n_cells > variable.first_cell and position != 0 and position != 1:
            last = &box.cells[box.n_cells - 1]
            if last.bin == feature.at[position].bin:
                last.high, last.cost = position, min(last.cost, feature.at[position].cost)
                continue
        _add_cell(walk, position, feature.at[position].bin, feature.at[position].cost)
    return 0


cdef inline int _add_cell(Walk* walk, int position, int bin, double cost) except -1 nogil:
    cdef Box* box = walk.box
    box.cells = <Cell*>reserve(&walk.boxes.search.pool, box.cells, box.n_cells + 1, sizeof(Cell))
    # Until the factors have runs, any cell may differ from its neighbour.
    box.cells[box.n_cells] = Cell(position, position, bin, False, True, False, cost, 0, 0)
    box.n_cells += 1
    return 0


cdef int _add_tree(Walk* walk, int which, int64_t tree) except -1 nogil:
    cdef Box* box = walk.box
    cdef const Ensemble* ensemble = &walk.boxes.search.ensemble
    cdef int64_t end = ensemble.roots[tree + 1] if tree + 1 < ensemble.sum_starts[ensemble.n_sums] else ensemble.n_nodes
    cdef int size = end - ensemble.roots[tree], first_leaf = box.n_leaves
    make_room(walk.boxes, box, box.n_cells, box.n_factors + 1, box.n_edges + size, box.n_segments + 2 * size,
              box.n_leaves + size)
    walk.reaches = <Reach*>reserve(&walk.boxes.search.pool, walk.reaches, 2 * size, sizeof(Reach))
    walk.n_reaches = 0
    _visit(walk, ensemble.roots[tree], 0, 0)
    box.factors[box.n_factors] = Factor(which, tree, first_leaf, box.n_leaves, box.n_edges, box.n_edges)
    _add_edges(walk, &box.factors[box.n_factors])
    box.n_factors += 1
    return 0


cdef int _visit(Walk* walk, int64_t at, double cost, int changes) except -1 nogil:
    """Add the leaves below a node. It takes at least `cost` and `changes` to get there."""
    cdef Box* box = walk.box
    cdef const Search* search = walk.boxes.search
    cdef const Node* node = &search.ensemble.nodes[at]
    cdef Segment whole, left, right
    cdef const Cell* cheapest
    cdef const Cell* cheapest_here
    cdef int v = -1, side
    while node.left != LEAF:
        v = walk.boxes.variable_of[node.column]
        if v >= 0 and walk.current[v].end_cell - walk.current[v].first_cell > 1:
            break
        side = goes_left(&search.ensemble, node, search.ranges.own_bins[node.column] if v < 0
                         else box.cells[walk.current[v].first_cell].bin)
        node = &search.ensemble.nodes[node.left if side else node.right]
    if node.left == LEAF:
        box.leaves[box.n_leaves], box.scores[box.n_leaves] = search.ensemble.top[node - search.ensemble.nodes], 0
        box.n_leaves += 1
        return 0

    whole, cheapest = walk.current[v], _cheapest(walk, v)
    _divide(walk, node, v, &left, &right)
    for side in range(2):
        walk.current[v] = right if side else left
        if walk.current[v].first_cell == walk.current[v].end_cell:
            continue
        cheapest_here = _cheapest(walk, v)
        if (cost + cheapest_here.cost - cheapest.cost <= walk.incumbent
                and changes + is_change(cheapest_here) - is_change(cheapest) <= search.request.max_changes):
            _note_reach(walk, v)
            _visit(walk, node.right if side else node.left, cost + cheapest_here.cost - cheapest.cost,
                   changes + is_change(cheapest_here) - is_change(cheapest))
    walk.current[v] = whole
    _note_reach(walk, v)
    return 0


cdef inline const Cell* _cheapest(const Walk* walk, int v) noexcept nogil:
    """Costs rise both ways from the row's own cell, so the cheapest of a range is the one nearest to it."""
    cdef const Segment* cells = &walk.current[v]
    return &walk.box.cells[min(max(walk.box.variables[v].cheapest, cells.first_cell), cells.end_cell - 1)]


cdef inline void _note_reach(Walk* walk, int v) noexcept nogil:
    walk.reaches[walk.n_reaches] = Reach(v, walk.current[v])
    walk.reaches[walk.n_reaches].segment.first_leaf = walk.box.n_leaves
    walk.n_reaches += 1


cdef int _divide(Walk* walk, const Node* node, int v, Segment* left, Segment* right) except -1 nogil:
    """Share the cells that reach a node between its children."""
    cdef const Search* search = walk.boxes.search
    cdef const Cell* cells = walk.box.cells
    cdef int low = walk.current[v].first_cell, high = walk.current[v].end_cell, middle
    left[0] = right[0] = walk.current[v]
    if node.subset >= 0 or v >= search.n_features or search.features[v].has_missing:
        _select(walk, node, True, left)
        _select(walk, node, False, right)
        return 0
    while low < high:
        middle = (low + high) // 2
        if cells[middle].bin < node.cut:
            low = middle + 1
        else:
            high = middle
    left.end_cell = right.first_cell = low
    return 0


cdef int _select(Walk* walk, const Node* node, bint going_left, Segment* segment) except -1 nogil:
    """Narrow a segment to the cells that go one way, which need not be neighbours."""
    cdef Boxes* boxes = walk.boxes
    cdef const Cell* cell
    cdef int n_bins = missing_bin(&boxes.search.ensemble, node.column) + 1, first = segment.end_cell, end = first, at
    cdef int count = 0
    cdef bint chosen
    boxes.members = <uint8_t*>reserve(&boxes.search.pool, boxes.members, boxes.n_members + n_bins, sizeof(uint8_t))
    for at in range(segment.first_cell, segment.end_cell):
        cell = &walk.box.cells[at]
        chosen = is_member(boxes, segment, cell) and goes_left(&boxes.search.ensemble, node, cell.bin) == going_left
        boxes.members[boxes.n_members + cell.bin] = chosen
        if chosen:
            first, end, count = min(first, at), at + 1, count + 1
    segment.first_cell, segment.end_cell, segment.members = first, end, -1
    if count < end - first:
        segment.members = boxes.n_members
        boxes.n_members += n_bins
    return 0


cdef void _add_edges(Walk* walk, Factor* factor) noexcept nogil:
    """Sort the tree's reaches by variable. Each lasts until the variable's next one."""
    cdef Box* box = walk.box
    cdef Edge* edge
    cdef int at, v
    for at in range(walk.n_reaches):
        walk.counts[walk.reaches[at].variable] += 1
    for at in range(walk.n_reaches):
        v = walk.reaches[at].variable
        if walk.counts[v]:
            walk.edge_of[v] = box.n_edges
            box.edges[box.n_edges] = Edge(v, -1, box.n_segments, box.n_segments + 1, 0, 0)
            box.segments[box.n_segments] = walk.current[v]
            box.segments[box.n_segments].first_leaf = factor.first_leaf
            box.n_edges, box.n_segments, walk.counts[v] = box.n_edges + 1, box.n_segments + walk.counts[v] + 1, 0
        edge = &box.edges[walk.edge_of[v]]
        box.segments[edge.end_segment - 1].end_leaf = walk.reaches[at].segment.first_leaf
        box.segments[edge.end_segment] = walk.reaches[at].segment
        box.segments[edge.end_segment].end_leaf = factor.end_leaf
        edge.end_segment += 1
    factor.end_edge = box.n_edges
