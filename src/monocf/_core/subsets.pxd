from libc.stdint cimport int64_t, uint64_t

from monocf._core.bisection cimport Subsets
from monocf._core.state cimport Search


cdef struct Enumeration:
    Subsets subsets
    # Rows of masks, by depth or by place in the order of features.
    uint64_t* skipped  # the features that were passed over, at the row's values
    uint64_t* rest_held  # the fixed columns, and the features from a place on at the row's values
    uint64_t* rest_open  # the same with those features anywhere within the incumbent cost
    double open_incumbent  # the incumbent cost that `rest_open` was made for
    int least_size  # of the subsets that the current pass searches
    int most_size
    int* fixed_columns
    int64_t* scores  # by feature: the best that it can do alone
    int* scored_steps  # by feature and direction: the last step for which `single_scores` holds
    int64_t* single_scores


cdef int prepare_enumeration(Enumeration* enumeration, Search* search, object methods, int64_t n_candidates) except -1

cdef int enumerate_subsets(Enumeration* enumeration, int64_t allowance) except -1 nogil
