from libc.stdint cimport int32_t, uint8_t

from monocf._core.state cimport Feature, Search

cdef enum:
    LANES = 8  # rows of scores are padded to a multiple of this, for the vector instructions


# Neighbouring steps of an axis that lie in one bin, so that no tree can tell them apart.
cdef struct Stretch:
    int near
    int far
    int bin
    double cost  # of the near step


# One feature moving one way. Step n is the feature's position sign * n. Feature f has the axes 2f, up, and 2f + 1.
cdef struct Axis:
    Feature* feature
    int index  # the feature's
    int sign
    bint is_cut_once  # every split leaves the row's side at one step at most, and never comes back to it
    int count
    Stretch* at  # from 1 to `count`. Number 0 is the row's own value
    # These leave the row's own value out, and those by sum have a row of `stride` numbers for each.
    int stride
    float* costs  # rounded down, and infinite after the last
    int32_t* gains  # by sum: the most that smooth terms add
    int32_t* halves  # by sum: half of what the move adds by itself, those gains included


# Scores are even whole numbers of a small unit, so that they add up exactly in any order, and can be halved.
cdef struct Axes:
    Search* search
    const double* sizes  # by sum: the most that its leaves can add up to, whatever their signs
    const uint8_t* by_category  # by column: whether a split lists the bins that go left
    Axis* each
    int count
    double* units  # by sum


cdef int prepare_axes(Axes* axes, Search* search, object arrays) except -1

cdef int list_axes(Axes* axes) except -1 nogil

cdef void end_axis(const Axes* axes, Axis* axis, int stretch, int step) noexcept nogil

cdef double highest_gain(const Axes* axes, const Axis* axis, int which, int near, int far) noexcept nogil


cdef inline int padded(int count) noexcept nogil:
    return (count + LANES - 1) // LANES * LANES


cdef inline int count_within(const Axis* axis, double cost) noexcept nogil:
    """How many stretches cost no more."""
    cdef int count = axis.count + 1, found = 0, half
    while count > 1:
        half = count >> 1
        found += half * (axis.at[found + half].cost <= cost)
        count -= half
    return found
