"""Compare one profile with many. Profiles are stored by feature and then case, so that the inner loops vectorise."""

import numpy as np

from libc.math cimport fabs, rint

# Distances that differ only by the rounding of their sums must tie, so that the earlier case wins.
cdef double PRECISION = 1e12


def distances_to(const double[:, ::1] profiles, const double[:] profile, const double[::1] ranges):
    """The Manhattan distance to each case, with each feature scaled by its range and capped at 1."""
    cdef double[::1] distances = np.zeros(profiles.shape[1])
    cdef Py_ssize_t feature, case
    cdef double own, rate
    with nogil:
        for feature in range(ranges.shape[0]):
            own, rate = profile[feature], 1.0 / ranges[feature]
            for case in range(distances.shape[0]):
                distances[case] += min(1.0, fabs(profiles[feature, case] - own) * rate)
        for case in range(distances.shape[0]):
            distances[case] = rint(distances[case] * PRECISION) / PRECISION
    return distances.base


def count_differences(const double[:, ::1] profiles, const double[:] profile, const double[:] thresholds):
    """In how many features each case is at least the threshold away."""
    cdef double[::1] counts = np.zeros(profiles.shape[1])  # SSE2 cannot vectorise a count of floats in integers
    cdef Py_ssize_t feature, case
    cdef double own, threshold
    with nogil:
        for feature in range(thresholds.shape[0]):
            own, threshold = profile[feature], thresholds[feature]
            for case in range(counts.shape[0]):
                counts[case] += 1.0 if fabs(profiles[feature, case] - own) >= threshold else 0.0
    return counts.base.astype(np.int64)
