"""One name for all that a server's replies depend on, by which a caller notices a restart with anything else."""

import hashlib

import polars as pl

from monocf import __version__
from monocf.persistence.archive import model_hash
from monocf.problem.problem import Problem

REVISION_HEADER = "Monocf-Revision"


def revision_of(problem: Problem, rows: pl.DataFrame | None) -> str:
    """It comes from content alone, so that copies of a server behind one address agree."""
    table, columns = None if rows is None else rows.to_dicts(), problem.decision.schema.columns
    digest = hashlib.sha256(repr((__version__, model_hash(problem), problem.settings, columns, table)).encode())
    digest.update(repr(problem.lasting).encode())
    digest.update(problem.decision.cases.tobytes())
    return digest.hexdigest()[:16]
