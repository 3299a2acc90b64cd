from libc.stdint cimport int32_t, int64_t

from monocf._core.axes cimport Axes
from monocf._core.decomposition cimport Decomposition
from monocf._core.staircases cimport Staircase, Steps
from monocf._core.state cimport Search

cdef extern from "planes.h":
    ctypedef struct Plane:
        int rows
        int columns
        size_t stride
        const float* row_costs
        const float* column_costs
        float spare
        const int32_t* differences
        const int32_t* by_row
        const int32_t* by_column
        const int32_t* table
        size_t table_stride

    ctypedef int32_t (*AddPlane)(const Plane* plane, int32_t* scores) noexcept nogil


# Two axes, with a table for each sum: their joint terms, plus half of what each adds by itself. A triple's three tables
# then add up to all of its score but its own terms.
cdef struct Pair:
    size_t start  # in `Surface.tables`
    int rows  # 0 if the pair costs too much to have a table
    int stride
    bint has_peaks  # by sum and row, after the tables
    int first_corner  # of its staircase, in `Surface.corners`
    int end_corner


# Of one row of a pair's table.
cdef struct Peak:
    int32_t highest
    int32_t rise  # the most that a cell is above the one in the row before


cdef struct Surface:
    Axes axes
    Decomposition parts
    Staircase stairs
    AddPlane add_plane
    size_t first_cells
    size_t most_cells
    int* order  # the axes that have a stretch, most promising first
    int n_open
    double* promises  # by axis
    int32_t* best_halves  # by axis and sum
    Pair* pairs
    int32_t* best_of_pairs  # by pair and sum: the highest cell of its table
    int32_t* tables
    size_t n_cells
    Steps* corners
    int n_corners
    # Scratch for one set of axes.
    int32_t* differences
    int32_t* scores
    int32_t* plane_terms  # by stretch of a triple's first axis: the first term that starts there
    int64_t* ceilings  # by sum: the positive terms of the planes so far
    int64_t* plane_bounds  # by sum: no cell of the last plane is higher


cdef int prepare_surface(Surface* surface, Search* search, object methods) except -1

cdef int scan_surface(Surface* surface) except -1 nogil
