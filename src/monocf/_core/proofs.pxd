from monocf._core.branching cimport BranchAndBound


cdef object log_proof(BranchAndBound* tree, double budget, object numbers, object first_trees, object most_items)
