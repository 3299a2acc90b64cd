"""Allocate boxes. A box that is finished with goes on a list, and the next one reuses its arrays."""

from libc.math cimport INFINITY

from monocf._core.memory cimport Pool, reserve


cdef Box* new_box(Boxes* boxes) except NULL nogil:
    cdef Pool* pool = &boxes.search.pool
    cdef Box* box = boxes.free
    if box != NULL:
        boxes.free = box.next_free
    else:
        box = <Box*>reserve(pool, NULL, 1, sizeof(Box))
        box.variables = <Variable*>reserve(pool, NULL, boxes.n_variables, sizeof(Variable))
        box.constants = <double*>reserve(pool, NULL, boxes.search.ensemble.n_sums, sizeof(double))
        box.formula_terms = <double*>reserve(pool, NULL, boxes.search.ensemble.n_sums, sizeof(double))
        box.shares = <double*>reserve(pool, NULL, boxes.search.goal.n_totals, sizeof(double))
        box.totals = <Total*>reserve(pool, NULL, boxes.search.goal.n_totals, sizeof(Total))
    box.n_cells = box.n_factors = box.n_edges = box.n_runs = box.n_segments = box.n_leaves = 0
    box.bound = INFINITY
    return box


cdef int make_room(Boxes* boxes, Box* box, int n_cells, int n_factors, int n_edges, int n_segments,
                   int n_leaves) except -1 nogil:
    """For everything but runs, whose number is known only edge by edge."""
    cdef Pool* pool = &boxes.search.pool
    cdef size_t n_gains = <size_t>n_cells * boxes.search.ensemble.n_sums
    box.cells = <Cell*>reserve(pool, box.cells, n_cells, sizeof(Cell))
    box.folded = <double*>reserve(pool, box.folded, n_gains, sizeof(double))
    box.gains = <double*>reserve(pool, box.gains, n_gains, sizeof(double))
    box.factors = <Factor*>reserve(pool, box.factors, n_factors, sizeof(Factor))
    box.edges = <Edge*>reserve(pool, box.edges, n_edges, sizeof(Edge))
    box.segments = <Segment*>reserve(pool, box.segments, n_segments, sizeof(Segment))
    box.leaves = <double*>reserve(pool, box.leaves, n_leaves, sizeof(double))
    box.scores = <double*>reserve(pool, box.scores, n_leaves, sizeof(double))
    return 0


cdef void recycle(Boxes* boxes, Box* box) noexcept nogil:
    box.next_free, boxes.free = boxes.free, box
