"""How much one request may ask, and how a request is refused. docs/serve.md states these numbers."""

from monocf.errors import MonocfError

JSON_BYTES = 2_000_000
FILE_BYTES = 10_000_000
ROWS = 1_000
FILE_ROWS = 10_000
K = 20
MAX_CHANGES = 20
GCF_CHANGES = 3  # GCF proposes values that a real case has, and enough of them would be that case
LISTED_VALUES = 1_000
GRID_VALUES = 100_000
EFFORT = 3_000_000
SEARCH_SECONDS = 10.0
REPLY_SECONDS = 20.0
BODY_SECONDS = 30.0
WORKERS = 32
IN_FLIGHT = 128
FAULTS = 10  # named in one refusal


class Refusal(MonocfError):
    """A request that gets no answer. `loc` is the path to the part of it that is at fault."""

    def __init__(self, status: int, message: str, *loc: str) -> None:
        super().__init__(message)
        self.status, self.loc = status, loc


class Refusals(MonocfError):
    """Several faults in one request, so that a form can mark every bad field at once."""

    def __init__(self, refusals: list[Refusal]) -> None:
        super().__init__(*refusals)
        self.refusals = refusals
