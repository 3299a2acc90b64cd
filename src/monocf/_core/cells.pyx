"""Choose the cells of a smaller box: those of its parent that can still hold a minimal answer that is cheap enough."""

from libc.math cimport INFINITY

from monocf._core.box cimport Cell, Variable, is_change, make_room, nearest_position
from monocf._core.memory cimport reserve
from monocf._core.row cimport last_within
from monocf._core.state cimport Feature, Search

cdef enum:
    # Cells of several positions are divided until their variable has about this many.
    ENOUGH_CELLS = 24
    # Where no tree or formula has to be run over them, cells are cheap, and their width is most of the bound's error.
    ENOUGH_CHEAP_CELLS = 200


cdef int copy_cells(Boxes* boxes, const Box* parent, Box* box, Restriction only, double incumbent,
                    Spare* spare) except -1 nogil:
    """False if no point is left. Otherwise `boxes.cell_map` gives the first new cell at or after each old one."""
    cdef const Search* search = boxes.search
    cdef int room = parent.n_cells + ENOUGH_CHEAP_CELLS * boxes.n_variables, at, v
    make_room(boxes, box, room, parent.n_factors, parent.n_edges, parent.n_segments, parent.n_leaves)
    boxes.cell_map = <int*>reserve(&boxes.search.pool, boxes.cell_map, parent.n_cells + 1, sizeof(int))
    # The old cells are edited in a copy, which sits where no new cell can land before the old one has been read.
    cdef Cell* old = box.cells + room - parent.n_cells
    for at in range(parent.n_cells):
        old[at] = parent.cells[at]
    if only.variable >= 0:
        for at in range(parent.variables[only.variable].first_cell, parent.variables[only.variable].end_cell):
            _clip(&search.features[only.variable], &old[at], only.low, only.high)

    spare[0] = Spare(incumbent, search.request.max_changes)
    for v in range(boxes.n_variables):
        at = box.variables[v].cheapest = _cheapest(&parent.variables[v], old)
        if at < 0:
            return False
        spare[0] = Spare(spare.cost - old[at].cost, spare.changes - is_change(&old[at]))
    if spare.cost < 0 or spare.changes < 0:
        return False
    for v in range(boxes.n_variables):
        if v < search.n_features:
            _drop_dear(&search.features[v], &parent.variables[v], old, box.variables[v].cheapest, spare)
            if not boxes.keeps_dominated:
                _drop_dominated(search, &search.features[v], parent, &parent.variables[v], old)
        _write(boxes, parent, box, v, old)
    boxes.cell_map[parent.n_cells] = box.n_cells
    return True


cdef inline void _clip(const Feature* feature, Cell* cell, int low, int high) noexcept nogil:
    if cell.high < low or cell.low > high:
        cell.dropped = True
    else:
        cell.low, cell.high = max(cell.low, low), min(cell.high, high)
        cell.cost = feature.at[nearest_position(cell)].cost


cdef inline int _cheapest(const Variable* variable, const Cell* cells) noexcept nogil:
    """Of cells that cost the same, the one that is nearest to position 0."""
    cdef int cheapest = -1, at
    for at in range(variable.first_cell, variable.end_cell):
        if not cells[at].dropped:
            if cheapest < 0 or cells[at].high <= 0 or cells[at].cost < cells[cheapest].cost:
                cheapest = at
            if cells[at].low >= 0:
                break
    return cheapest


cdef inline void _drop_dear(const Feature* feature, const Variable* variable, Cell* cells, int cheapest,
                            const Spare* spare) noexcept nogil:
    cdef double limit = cells[cheapest].cost + spare.cost
    cdef bint must_stay = spare.changes == 0 and not is_change(&cells[cheapest])
    cdef Cell* cell
    cdef int at
    for at in range(variable.first_cell, variable.end_cell):
        cell = &cells[at]
        if cell.cost > limit or (must_stay and is_change(cell)):
            cell.dropped = True
        elif cell.low < cell.high and cell.low > 0:
            cell.high = last_within(feature.at, 1, cell.low, cell.high, limit)
        elif cell.low < cell.high:
            cell.low = -last_within(feature.at, -1, -cell.high, -cell.low, limit)


cdef void _drop_dominated(const Search* search, const Feature* feature, const Box* parent, const Variable* variable,
                          Cell* cells) noexcept nogil:
    """A cell is in no minimal answer if a nearer one reaches the same leaves of every factor, and gains as much."""
    cdef int sign, at, nearer, border
    cdef bint differs
    if feature.linked or feature.smooth:
        return
    for sign in range(-1, 2, 2):
        at, nearer = variable.first_cell if sign > 0 else variable.end_cell - 1, -1
        while variable.first_cell <= at < variable.end_cell:
            if nearer >= 0:
                border = at if sign > 0 else at + 1
                differs |= cells[border].folded_split
                if cells[border].split:
                    nearer = -1
            if sign * cells[at].low >= 0 and not cells[at].dropped:
                if nearer >= 0 and (not differs or _gains_less(search, parent, at, nearer)):
                    cells[at].dropped = True
                # One new category does not lie between the row and another, so only the row's own stands in for any.
                elif not feature.nominal or search.request.any_will_do or not is_change(&cells[at]):
                    nearer, differs = at, False
            at += sign


cdef inline bint _gains_less(const Search* search, const Box* box, int cell, int other) noexcept nogil:
    """By more than rounding could make up."""
    cdef int n_sums = search.ensemble.n_sums, which
    for which in range(n_sums):
        if box.folded[cell * n_sums + which] > box.folded[other * n_sums + which] - 2 * search.goal.errors[which]:
            return False
    return True


cdef void _write(Boxes* boxes, const Box* parent, Box* box, int v, const Cell* old) noexcept nogil:
    cdef const Variable* source = &parent.variables[v]
    cdef Variable* variable = &box.variables[v]
    cdef int n_sums = boxes.search.ensemble.n_sums, count = 0, at, part, parts, most_parts, size, which
    cdef bint folded_split = False
    cdef Cell cell
    cdef Cell* new
    for at in range(source.first_cell, source.end_cell):
        count += not old[at].dropped
    cdef bint are_cheap = parent.n_factors == 0 and boxes.search.formulas.count == 0
    most_parts = max((ENOUGH_CHEAP_CELLS if are_cheap else ENOUGH_CELLS) // count, 1)
    variable.first_cell, variable.first_edge = box.n_cells, -1
    for at in range(source.first_cell, source.end_cell):
        cell = old[at]
        boxes.cell_map[at], folded_split = box.n_cells, folded_split or cell.folded_split
        if cell.dropped:
            continue
        size = cell.high - cell.low + 1
        parts = min(size, most_parts)
        for part in range(parts):
            new = &box.cells[box.n_cells]
            new[0] = Cell(cell.low, cell.high, cell.bin, False, False, folded_split, cell.cost, 0, 0)
            if parts > 1:
                new.low, new.high = cell.low + size * part // parts, cell.low + size * (part + 1) // parts - 1
                new.cost = boxes.search.features[v].at[nearest_position(new)].cost
            for which in range(n_sums):
                box.folded[box.n_cells * n_sums + which] = parent.folded[at * n_sums + which]
            box.n_cells, folded_split = box.n_cells + 1, False
    variable.end_cell = box.n_cells
    variable.best = variable.cheapest = _cheapest(variable, box.cells)


cdef void add_smooth_gains(const Boxes* boxes, Box* box) noexcept nogil:
    cdef const Search* search = boxes.search
    cdef int n_sums = search.ensemble.n_sums, at, f, which, position
    cdef double most
    for at in range(box.n_cells * n_sums):
        box.gains[at] = box.folded[at]
    for f in range(search.n_features):
        if not search.features[f].smooth:
            continue
        for at in range(box.variables[f].first_cell, box.variables[f].end_cell):
            for which in range(n_sums):
                most = -INFINITY
                for position in range(box.cells[at].low, box.cells[at].high + 1):
                    most = max(most, search.features[f].gains[position * n_sums + which])
                box.gains[at * n_sums + which] += most
