# A box of points, with what is left of the ensemble inside it, as a factor graph.
#
# A variable is a mutable feature or a derived column, and its values are grouped into cells. A factor is a tree that
# still depends on two variables or more; a tree of one is folded into that variable's gains. An edge joins a factor to
# one of its variables. It divides the variable's cells into runs that the tree cannot tell apart, each with a price,
# and divides the tree's leaves into segments that need the same runs.

from libc.stdint cimport uint8_t

from monocf._core.state cimport Search


# Neighbouring positions of a feature, all in one bin. Position 0 is a cell by itself. A derived column's cells are its
# bins, and have position 0 and no cost.
cdef struct Cell:
    int low
    int high
    int bin
    bint dropped  # it holds no answer
    bint split  # a factor tells it apart from the cell before
    bint folded_split  # a folded tree does
    double cost  # the least of its positions
    double slack  # how far it fell short of the variable's best cell in the last sweep
    double jump  # how much the trees' best leaves differ from those of the cell before


cdef struct Variable:
    int first_cell
    int end_cell
    int first_edge  # -1 if there is none
    int cheapest  # cell
    int best  # the cell without slack
    double term  # its share of the bound


cdef struct Factor:
    int sum
    int tree
    int first_leaf
    int end_leaf
    int first_edge
    int end_edge


cdef struct Edge:
    int variable
    int next  # the variable's next edge, or -1
    int first_segment
    int end_segment
    int first_run
    int end_run


cdef struct Run:
    int first_cell
    int end_cell
    double price


cdef struct Segment:
    int first_leaf
    int end_leaf
    int first_cell
    int end_cell
    int first_run
    int end_run
    int members  # below a split by category, where `Boxes.members` says which bins reach the leaves; otherwise -1
    double least_price


# The Lagrange multipliers of the incumbent cost and of the cap on changes, each with the size of its next step.
cdef struct Multiplier:
    double value
    double step


# What a box knows of a total that is a member of a mean. See `means`.
cdef struct Total:
    double low  # every answer in the box has the total in this range
    double high
    double guess  # its value at the best point
    double weight  # the members' weights add up to 1, and their weighted total must reach the threshold
    double threshold
    double looseness  # about how much lower that threshold is than its curve alone would make it


cdef struct Box:
    Variable* variables
    Cell* cells
    Factor* factors
    Edge* edges
    Run* runs
    Segment* segments
    double* leaves
    double* scores  # by leaf: its weighted value, less the least price of each variable within it
    double* folded  # by cell and sum: what the folded trees add
    double* gains  # the same, plus the most that smooth terms gain
    double* constants  # by sum: what the trees that no longer vary add
    double* formula_terms  # by sum: the most that those add
    double* shares  # by total of the goal: its Lagrange multiplier. They add up to 1
    Total* totals
    int n_cells
    int n_factors
    int n_edges
    int n_runs
    int n_segments
    int n_leaves
    Multiplier cost_price
    Multiplier change_price
    double bound  # the Lagrangian bound without the incumbent cost's part; infinite until it is worked out
    Box* next_free


# One thread's boxes, and scratch for making them.
cdef struct Boxes:
    Search* search
    int n_variables
    int* variable_of  # by column, or -1
    uint8_t* members
    int n_members
    bint keeps_dominated  # cells that are in no minimal answer. A proof must cover those too
    Box* free
    int* cell_map
    int* leaf_map
    int* run_map
    int* run_starts
    double* leaf_costs
    int* leaf_changes
    double* cell_values
    double* lowest_sums
    double* highest_sums


cdef Box* new_box(Boxes* boxes) except NULL nogil

cdef int make_room(Boxes* boxes, Box* box, int n_cells, int n_factors, int n_edges, int n_segments,
                   int n_leaves) except -1 nogil

cdef void recycle(Boxes* boxes, Box* box) noexcept nogil


cdef inline bint is_change(const Cell* cell) noexcept nogil:
    return cell.low != 0


cdef inline int nearest_position(const Cell* cell) noexcept nogil:
    return cell.low if cell.low >= 0 else cell.high


cdef inline bint is_member(const Boxes* boxes, const Segment* segment, const Cell* cell) noexcept nogil:
    """Whether a cell within a segment's range reaches its leaves."""
    return segment.members < 0 or boxes.members[segment.members + cell.bin]


cdef inline double gap(const Box* box, double incumbent) noexcept nogil:
    """By how much the bound exceeds what an answer needs. If this is negative, the box holds none."""
    return box.bound + box.cost_price.value * incumbent if box.cost_price.value else box.bound
