"""Copy a box without the cells and leaves that can hold no answer. The copy inherits the prices.

Most of the ensemble goes within a few rounds of this, which is what makes the boxes deep in the search cheap.
"""

from libc.math cimport INFINITY

from monocf._core.box cimport (
    Cell, Edge, Factor, Run, Segment, Variable, gap, is_change, is_member, new_box, recycle,
)
from monocf._core.cells cimport Spare, add_smooth_gains, copy_cells
from monocf._core.memory cimport Pool, reserve


cdef Box* shrink(Boxes* boxes, const Box* parent, Restriction only, double incumbent) except? NULL nogil:
    """NULL if nothing is left."""
    return _copy(boxes, parent, only, NULL, incumbent)


cdef Box* shrink_to_sums(Boxes* boxes, const Box* parent, const double* weights, double incumbent) except? NULL nogil:
    """As `shrink`, with the factors of only those sums that have a weight. It is good for a bound on them alone."""
    return _copy(boxes, parent, Restriction(-1, 0, 0), weights, incumbent)


cdef Box* _copy(Boxes* boxes, const Box* parent, Restriction only, const double* weights,
                double incumbent) except? NULL nogil:
    cdef Box* box = new_box(boxes)
    cdef Spare spare
    cdef int at
    cdef bint any_left = copy_cells(boxes, parent, box, only, incumbent, &spare)
    _make_scratch(boxes, parent, box)
    box.cost_price, box.change_price = parent.cost_price, parent.change_price
    for at in range(boxes.search.goal.n_totals):
        box.shares[at], box.totals[at] = parent.shares[at], parent.totals[at]
    for at in range(boxes.search.ensemble.n_sums):
        box.constants[at], box.formula_terms[at] = parent.constants[at], 0
    for at in range(parent.n_factors):
        if any_left and (weights == NULL or weights[parent.factors[at].sum]):
            any_left = _copy_factor(boxes, parent, box, &parent.factors[at], gap(parent, incumbent), spare)
    if not any_left:
        recycle(boxes, box)
        return NULL
    add_smooth_gains(boxes, box)
    return box


cdef int _make_scratch(Boxes* boxes, const Box* parent, const Box* box) except -1 nogil:
    cdef Pool* pool = &boxes.search.pool
    cdef int at
    boxes.leaf_map = <int*>reserve(pool, boxes.leaf_map, parent.n_leaves + 1, sizeof(int))
    boxes.leaf_costs = <double*>reserve(pool, boxes.leaf_costs, parent.n_leaves, sizeof(double))
    boxes.leaf_changes = <int*>reserve(pool, boxes.leaf_changes, parent.n_leaves, sizeof(int))
    boxes.run_map = <int*>reserve(pool, boxes.run_map, box.n_cells + 1, sizeof(int))
    boxes.run_starts = <int*>reserve(pool, boxes.run_starts, box.n_cells + 1, sizeof(int))
    boxes.cell_values = <double*>reserve(pool, boxes.cell_values, box.n_cells, sizeof(double))
    for at in range(box.n_cells + 1):
        boxes.run_map[at] = -1
    return 0


cdef int _copy_factor(Boxes* boxes, const Box* parent, Box* box, const Factor* old, double slack_allowed,
                      Spare spare) except -1 nogil:
    """False if the tree has no leaf left."""
    cdef Factor factor = Factor(old.sum, old.tree, box.n_leaves, 0, box.n_edges, 0)
    cdef int first_segment = box.n_segments, at
    cdef Edge* edge
    _copy_leaves(boxes, parent, box, old, slack_allowed, spare)
    if box.n_leaves == factor.first_leaf:
        return False
    for at in range(old.first_edge, old.end_edge):
        _copy_segments(boxes, parent, box, at)

    if box.n_edges - factor.first_edge < 2:
        if box.n_edges == factor.first_edge:
            box.constants[old.sum] += box.leaves[factor.first_leaf]
        else:
            _absorb_into_cells(boxes, box, &box.edges[factor.first_edge], old.sum)
        box.n_leaves, box.n_edges, box.n_segments = factor.first_leaf, factor.first_edge, first_segment
        return True
    factor.end_leaf, factor.end_edge = box.n_leaves, box.n_edges
    for at in range(factor.first_edge, factor.end_edge):
        edge = &box.edges[at]
        _make_runs(boxes, box, edge)
        _inherit_prices(boxes, parent, box, &parent.edges[edge.next], edge)
        edge.next, box.variables[edge.variable].first_edge = box.variables[edge.variable].first_edge, at
    box.factors[box.n_factors] = factor
    box.n_factors += 1
    return True


cdef inline Segment _mapped(const Boxes* boxes, const Box* box, const Segment* old) noexcept nogil:
    """A segment with its range in the new cells, and no wider than its members."""
    cdef Segment segment = old[0]
    cdef int at
    segment.first_cell, segment.end_cell = boxes.cell_map[old.first_cell], boxes.cell_map[old.end_cell]
    if old.members < 0:
        return segment
    while segment.first_cell < segment.end_cell and not is_member(boxes, old, &box.cells[segment.first_cell]):
        segment.first_cell += 1
    while segment.first_cell < segment.end_cell and not is_member(boxes, old, &box.cells[segment.end_cell - 1]):
        segment.end_cell -= 1
    for at in range(segment.first_cell, segment.end_cell):
        if not is_member(boxes, old, &box.cells[at]):
            return segment
    segment.members = -1
    return segment


cdef inline void _copy_leaves(Boxes* boxes, const Box* parent, Box* box, const Factor* old, double slack_allowed,
                              Spare spare) noexcept nogil:
    """Keep the leaves that have cells, little enough slack, and a cost and number of changes within what is spare."""
    cdef double* costs = boxes.leaf_costs
    cdef int* changes = boxes.leaf_changes
    cdef const Variable* variable
    cdef const Cell* nearest
    cdef Segment segment
    cdef double least_score = -INFINITY, cost
    cdef int at, edge, leaf, change
    for leaf in range(old.first_leaf, old.end_leaf):
        costs[leaf], changes[leaf], least_score = 0, 0, max(least_score, parent.scores[leaf])
    least_score -= slack_allowed
    for edge in range(old.first_edge, old.end_edge):
        variable = &box.variables[parent.edges[edge].variable]
        for at in range(parent.edges[edge].first_segment, parent.edges[edge].end_segment):
            segment = _mapped(boxes, box, &parent.segments[at])
            if segment.first_cell <= variable.cheapest < segment.end_cell:
                continue
            cost, change = 0, spare.changes + 1
            if segment.first_cell < segment.end_cell:
                nearest = &box.cells[min(max(variable.cheapest, segment.first_cell), segment.end_cell - 1)]
                cost = nearest.cost - box.cells[variable.cheapest].cost
                change = is_change(nearest) - is_change(&box.cells[variable.cheapest])
            for leaf in range(segment.first_leaf, segment.end_leaf):
                costs[leaf] += cost
                changes[leaf] += change
    for leaf in range(old.first_leaf, old.end_leaf):
        boxes.leaf_map[leaf], box.leaves[box.n_leaves] = box.n_leaves, parent.leaves[leaf]
        box.scores[box.n_leaves] = 0
        box.n_leaves += (
            (parent.scores[leaf] >= least_score) & (costs[leaf] <= spare.cost) & (changes[leaf] <= spare.changes)
        )
    boxes.leaf_map[old.end_leaf] = box.n_leaves


cdef inline void _copy_segments(const Boxes* boxes, const Box* parent, Box* box, int old_edge) noexcept nogil:
    """Add an edge, unless every leaf that is left takes all the variable's cells. Its `next` notes the old edge."""
    cdef const Edge* old = &parent.edges[old_edge]
    cdef const Variable* variable = &box.variables[old.variable]
    cdef Segment segment
    cdef Segment* last = NULL
    cdef int end = box.n_segments, at, first_leaf, end_leaf
    cdef bint matters = False
    if variable.end_cell - variable.first_cell == 1:
        return
    for at in range(old.first_segment, old.end_segment):
        first_leaf = boxes.leaf_map[parent.segments[at].first_leaf]
        end_leaf = boxes.leaf_map[parent.segments[at].end_leaf]
        if first_leaf == end_leaf:
            continue
        segment = _mapped(boxes, box, &parent.segments[at])
        matters |= segment.end_cell - segment.first_cell < variable.end_cell - variable.first_cell
        matters |= segment.members >= 0
        if (last == NULL or last.first_cell != segment.first_cell or last.end_cell != segment.end_cell
                or last.members != segment.members):
            last, end = &box.segments[end], end + 1
            last[0] = segment
            last.first_leaf = first_leaf
        last.end_leaf = end_leaf
    if matters:
        box.edges[box.n_edges] = Edge(old.variable, old_edge, box.n_segments, end, 0, 0)
        box.n_edges, box.n_segments = box.n_edges + 1, end


cdef void _absorb_into_cells(Boxes* boxes, Box* box, const Edge* edge, int which) noexcept nogil:
    """Add a tree of one variable to that variable's cells. Each of its segments is one leaf."""
    cdef const Variable* variable = &box.variables[edge.variable]
    cdef const Segment* segment
    cdef double* values = boxes.cell_values
    cdef int n_sums = boxes.search.ensemble.n_sums, at, cell
    for cell in range(variable.first_cell, variable.end_cell):
        values[cell] = -INFINITY
    for at in range(edge.first_segment, edge.end_segment):
        segment = &box.segments[at]
        for cell in range(segment.first_cell, segment.end_cell):
            if is_member(boxes, segment, &box.cells[cell]):
                values[cell] = box.leaves[segment.first_leaf]
    for cell in range(variable.first_cell, variable.end_cell):
        if values[cell] == -INFINITY:
            box.cells[cell].dropped = True
        else:
            box.folded[cell * n_sums + which] += values[cell]
        box.cells[cell].folded_split |= cell > variable.first_cell and values[cell] != values[cell - 1]


cdef inline int _make_runs(Boxes* boxes, Box* box, Edge* edge) except -1 nogil:
    """A run starts wherever a segment starts or ends, and at every cell of a segment that lists its members."""
    cdef const Variable* variable = &box.variables[edge.variable]
    cdef int* starts = boxes.run_starts
    cdef Segment* segment
    cdef int count = 0, at, cell
    count = _note_start(boxes, _note_start(boxes, 0, variable.first_cell), variable.end_cell)
    for at in range(edge.first_segment, edge.end_segment):
        segment = &box.segments[at]
        count = _note_start(boxes, _note_start(boxes, count, segment.first_cell), segment.end_cell)
        for cell in range(segment.first_cell + 1, segment.end_cell if segment.members >= 0 else 0):
            count = _note_start(boxes, count, cell)

    edge.first_run, edge.end_run = box.n_runs, box.n_runs + count - 1
    box.n_runs = edge.end_run
    box.runs = <Run*>reserve(&boxes.search.pool, box.runs, box.n_runs, sizeof(Run))
    for at in range(count - 1):
        box.runs[edge.first_run + at] = Run(starts[at], starts[at + 1], 0)
        box.cells[starts[at]].split, boxes.run_map[starts[at]] = True, edge.first_run + at
    boxes.run_map[variable.end_cell] = edge.end_run
    for at in range(edge.first_segment, edge.end_segment):
        segment = &box.segments[at]
        segment.first_run, segment.end_run = boxes.run_map[segment.first_cell], boxes.run_map[segment.end_cell]
    for at in range(count):
        boxes.run_map[starts[at]] = -1
    return 0


cdef inline int _note_start(Boxes* boxes, int count, int cell) noexcept nogil:
    """Insert a cell among the `count` sorted starts of runs, and give their new number."""
    cdef int at = count
    if boxes.run_map[cell] >= 0:
        return count
    while at > 0 and boxes.run_starts[at - 1] > cell:
        boxes.run_starts[at] = boxes.run_starts[at - 1]
        at -= 1
    boxes.run_starts[at], boxes.run_map[cell] = cell, 0
    return count + 1


cdef inline void _inherit_prices(const Boxes* boxes, const Box* parent, Box* box, const Edge* old,
                                 const Edge* edge) noexcept nogil:
    cdef int old_run = old.first_run, at
    for at in range(edge.first_run, edge.end_run if old.first_run < old.end_run else 0):
        while boxes.cell_map[parent.runs[old_run].end_cell] <= box.runs[at].first_cell:
            old_run += 1
        box.runs[at].price = parent.runs[old_run].price
