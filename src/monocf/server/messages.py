"""What requests and replies hold. These classes check the one, and describe both to OpenAPI."""

from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, StrictBool, StrictFloat, StrictInt

from monocf.advice.lasting import Lasting
from monocf.features.feature import Level
from monocf.ladder import MAX_GRADES
from monocf.reasons.results import Reason
from monocf.results.explanations import Explanation
from monocf.search.base import EFFORT
from monocf.server import bounds

Change = Literal["up", "down", "any", "never"]
Format = Literal["csv", "tsv", "parquet", "xlsx", "jsonl"]

Text = Annotated[str, Field(max_length=1_000)]
_Words = Annotated[str, Field(max_length=100)]
# Within these, no cost overflows and every value fits a model that works in float32.
_Real = Annotated[StrictFloat, Field(ge=-1e18, le=1e18)]
_Positive = Annotated[StrictFloat, Field(ge=1e-18, le=1e18)]
_Level = Annotated[StrictInt, Field(ge=-(10**18), le=10**18)] | _Real | StrictBool | Text
Row = dict[Text, StrictInt | StrictFloat | StrictBool | Text | None]


class _Body(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


class Override(_Body):
    """One feature's limits for this request. An option that is left out keeps the explainer's value."""

    change: Change | None = None
    min: _Level | None = None
    max: _Level | None = None
    step: _Positive | None = None
    values: Annotated[list[_Level], Field(max_length=bounds.LISTED_VALUES)] | None = None
    max_move: _Positive | _Words | None = None
    supply: _Positive | None = None
    weight: _Positive | None = None
    scale: _Positive | None = None
    label: _Words | None = None
    unit: _Words | None = None


class _Limited(_Body):
    features: dict[Text, Change | Override] | None = Field(None, description="Limits on top of the explainer's.")


class Search(_Limited):
    k: int = Field(5, ge=1, le=bounds.K, description="How many answers a row gets at most.")
    max_changes: int | None = Field(3, ge=1, le=bounds.MAX_CHANGES, description="null lifts the cap.")
    time_limit: float = Field(
        bounds.SEARCH_SECONDS, gt=0, le=bounds.SEARCH_SECONDS, description="Seconds of search for the whole request."
    )
    effort: int = Field(
        EFFORT, ge=1, le=bounds.EFFORT, description="Where the model cannot be read, the most points to try for a row."
    )


class ExplainRequest(Search):
    rows: list[Row] = Field(max_length=bounds.ROWS)
    method: Literal["exact", "mbc", "gcf"] = "exact"
    distinct: bool = Field(True, description="At most one answer for each set of changed features.")
    ranges: bool = Field(False, description="Give each answer `ranges`: a proved lowest and highest value by number.")


class LadderRequest(Search):
    rows: list[Row] = Field(max_length=bounds.ROWS)
    k: Literal[1] = 1
    grades: dict[Text, _Real] = Field(min_length=1, max_length=MAX_GRADES, description="Each grade's threshold.")


class AboutOneRow(_Limited):
    row: Row
    filed: Row | None = Field(None, description="The cells as filed, where `row` has others. Limits count from them.")
    actions: dict[Text, _Real] = Field({}, description="What has been done already, such as months of waiting.")


class ReviewRequest(Search, AboutOneRow):
    advice: bool = Field(True, description="false leaves out the explanation and the diagnosis, which take longest.")
    reasons: bool = Field(True, description="false leaves out the principal reasons.")


class SurfaceRequest(AboutOneRow):
    axes: list[Text] = Field(min_length=2, max_length=2, description="The features along x and y.")
    views: dict[Text, Annotated[list[_Real], Field(min_length=2, max_length=2)]] = Field(
        {}, description="For a number, the range to show."
    )
    max_changes: int | None = Field(None, ge=1, le=bounds.MAX_CHANGES, description="How many a corner may make.")
    fit: bool = Field(False, description="Widen a view that would hide the row, a corner or the whole staircase.")


@dataclass
class ExplainReply:
    """`fingerprint` names the whole decision: the model, its cutoff and its requirements.

    Where the request asks for them, each counterfactual also has `ranges`, such as `{"income": [5300, 5800]}`.
    """

    explanations: list[Explanation]
    model_hash: str
    fingerprint: str
    warnings: list[str]


@dataclass
class LadderReply:
    """For each row, its explanation under each grade's threshold."""

    rows: list[dict[str, Explanation]]
    fingerprint: str


@dataclass
class LooseningReply:
    """Send `features` and `max_changes` back to get the answer that `advice` describes."""

    text: str
    advice: str
    features: dict[str, dict[str, Level | tuple[Level, ...]]]
    max_changes: int | None


@dataclass
class DiagnosisReply:
    summary: list[str]
    proved: bool
    best_probability: float | None
    best_changes: dict[str, Level | None]
    blockers: dict[str, Level | None] | None
    loosenings: list[LooseningReply]


@dataclass
class MoveReply:
    """One change, in words."""

    label: str
    before: str
    after: str


@dataclass
class ReviewReply:
    """`values` is the row as it was read. `explanation` is null when no feature may change.

    `at_least` and `at_most` are what this row's `score` must be or, where it has none, its `probability`.
    `outputs` has the output of each further model that a requirement reads.
    `formulas` has what each of the explainer's limits that is a formula comes to, by feature and option.
    `held_back` says that nothing can be advised, though an allowed change is or may be accepted.
    `followed` has the derived and moved columns in words, and `moves` each answer's changes, followed by what
    they do to those outputs and to the threshold.
    `summary`, `reasons` and `request` are the account that a letter gives.
    """

    accepted: bool
    probability: float | None
    score: float | None
    at_least: float | None
    at_most: float | None
    failed: list[str]
    outputs: dict[str, float | None]
    values: dict[str, Level | None]
    followed: dict[str, str]
    formulas: dict[str, dict[str, float | None]]
    explanation: Explanation | None
    moves: list[list[MoveReply]]
    held_back: bool
    diagnosis: DiagnosisReply | None
    summary: str | None
    reasons: tuple[Reason, ...]
    request: str | None
    model_hash: str
    fingerprint: str
    warnings: list[str]


@dataclass
class NoticeReply:
    """`html` is null for a row that is accepted."""

    html: str | None
    fingerprint: str
    warnings: list[str]


@dataclass
class FeatureReply:
    """`low` and `high` are the case base's range. A feature with `members` is sent as those 0/1 columns.

    `missing` holds the codes that are not amounts, and `sources` the features that a derived column follows. `names`
    pairs cells with their display names. For a number, text in `min` or `max` is a formula. A feature that is not
    `in_rows` is an action, such as waiting, that works through its `moves` alone.

    `words` pairs each category, code and named value with what sentences call it. Any other number is multiplied by
    `times`, and stands between the two texts of `affixes`: under "one" if it is 1, and otherwise under "other".
    """

    name: str
    label: str
    unit: str | None
    kind: Literal["number", "category"]
    change: Change
    low: Level | None
    high: Level | None
    levels: tuple[Level, ...] | None
    ordered: bool
    members: tuple[str, ...]
    min: Level | None
    max: Level | None
    step: float | None
    values: list[Level] | None
    max_move: float | str | None
    missing: list[Level]
    sources: list[str]
    names: list[tuple[Level, str]]
    supply: float | None
    moves: dict[str, float]
    in_rows: bool
    words: list[tuple[Level, str]]
    times: int
    affixes: dict[str, tuple[str, str]]


@dataclass
class SchemaReply:
    """`cutoff` is null where no one probability decides for every row: a review gives each row's own, which follows
    from the features in `threshold_reads`.

    `scores` is the case base's range of points or predictions, where those decide. `lasting` says how much of the
    advice a retrained model accepts, where that was asked for. Every answer survives each of the `slips`.
    """

    features: list[FeatureReply]
    derived: dict[str, str]
    derived_features: list[FeatureReply]
    require: dict[str, str]
    scores: tuple[float, float] | None
    id: str | None
    desired: Level
    cutoff: float | None
    threshold_reads: list[str]
    model_hash: str
    fingerprint: str
    lasting: Lasting | None
    slips: dict[str, tuple[float | str, ...]]
    upload_bytes: int = bounds.FILE_BYTES


@dataclass
class TableRow:
    """`id` is text, so that no digit is lost. An unreadable row has a `message`, and null as `accepted`."""

    id: str
    accepted: bool | None
    cells: dict[str, Level | None]
    message: str | None


@dataclass
class TableReply:
    """Where `id_column` is null, ids are positions from 0."""

    rows: list[TableRow]
    warnings: list[str]
    id_column: str | None = None


@dataclass
class Fault:
    loc: list[str | int]
    msg: str


@dataclass
class ErrorReply:
    detail: list[Fault]
