"""`Explainer`: a model, its case base, and what may change."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Literal

from monocf.advice.lasting import Lasting
from monocf.advice.methods import method_for
from monocf.errors import SettingError, checks_keywords, warn
from monocf.explainer.assembly import assemble, with_lasting, with_model
from monocf.features.feature import Feature
from monocf.problem.cautions import cautions
from monocf.problem.consistency import implied_columns
from monocf.problem.problem import Overrides, Problem
from monocf.problem.report import FitReport
from monocf.problem.settings import Settings
from monocf.results.explanations import Explanation, Explanations
from monocf.search.base import EFFORT, Method
from monocf.wording.catalogue import wording_for

if TYPE_CHECKING:
    from monocf.audit.audit import Audit
    from monocf.case_based.cases import ExplanationCases
    from monocf.certificates.certificates import Certificates
    from monocf.diagnosis.diagnosis import Diagnoses
    from monocf.ladder import Ladder
    from monocf.monotonicity import Monotonicity
    from monocf.notices.notices import Notices
    from monocf.portfolio.actions import Actions
    from monocf.portfolio.comparison import Comparison
    from monocf.reasons.results import Reasons


@checks_keywords
@dataclass(frozen=True, init=False, repr=False, eq=False)
class Explainer:
    """Finds the cheapest changes that get a rejected row the desired outcome. Immutable, thread-safe and picklable.

    Args:
        model: A fitted model, the path of one saved in its library's own format, or a list of folds, whose mean
            decides. Or a function of a frame that gives each row True or False, or with a threshold a number.
        cases: The case base, usually the training rows. It sets ranges and categories.
        features: What may change: for each column "up", "down", "any", "never" or a `Feature`.
        desired: The label of the desired outcome.
        cutoff: The lowest P(desired) that is accepted. Without one, the model's own `predict` decides.
            It may be a formula, such as `'0.6 + 0.1 * (product == "card")'`.
        id: The column that names the rows.
        columns: The names of the columns, where `cases` is a NumPy array.
        derived: Columns that follow from others, such as `{"ratio": "debt / income"}`.
        rules: Conditions that an answer may not newly break, such as `["debt <= income"]`.
        one_hot: Groups of 0/1 columns that are one category each.
        margin: How far past the threshold an answer must land, in the score's own units.
        also: More models, which must all accept an answer too. An outlier detector must predict 1.
        reason_groups: Columns that count as one principal reason, under a label.
        require: Policy rules by name, such as `{"Debt burden": "debt / income <= 0.43"}`. A row that breaks one is
            refused, whatever the model says. They may read the names of `scores`, and the main model's `probability`
            or `score`. A column of that name wins.
        at_least: The lowest prediction or points that are accepted, for a regressor or a scorecard. Or a formula.
        at_most: Likewise the highest.
        reason_codes: Your own code and wording for each column, reason group or requirement, such as
            `{"income": {"code": "R01", "text": "...", "missing": {"code": "R19", "text": "..."}}}`.
        scores: More models for `require` to read, by name, such as `{"fraud": fraud_model}`. Each gives its prediction,
            or the probability of its last class. `(model, label)` picks another class.
        lasting: The share of answers that a model retrained like those in `retrained` should accept, such as 0.9.
            The advice is made just so much safer. `explainer.lasting` says what that reached, and at what price.
        retrained: For `lasting`, models trained as the next one will be, such as on resamples. 30 are enough.
        slips: An answer must stay valid when any one of these columns is off by that much from its value in the
            answer, as in `{"inquiries": 1, "income": "-3%"}`. A list, such as `[-1, 1]`, gives a column several.

    Examples:
        >>> features = {"income": Feature("up", step=50), "card_debt": "down"}
        >>> strict = Explainer(model, loans, features, cutoff=0.7, require={"Settled": "years_employed >= 1"})
    """

    _problem: Problem

    def __init__(
        self,
        model: Any,
        cases: Any,
        features: Overrides = None,
        *,
        desired: Any = 1,
        cutoff: float | str | None = None,
        id: str | None = None,
        columns: Sequence[str] | None = None,
        derived: Mapping[str, str] | None = None,
        rules: Sequence[str] | None = None,
        one_hot: Mapping[str, Sequence[str]] | None = None,
        margin: float = 0.0,
        also: Sequence[Any] | None = None,
        reason_groups: Mapping[str, Sequence[str]] | None = None,
        require: Mapping[str, str] | None = None,
        at_least: float | str | None = None,
        at_most: float | str | None = None,
        reason_codes: Mapping[str, Mapping[str, Any]] | None = None,
        scores: Mapping[str, Any] | None = None,
        lasting: float | None = None,
        retrained: Sequence[Any] | None = None,
        slips: Mapping[str, Any] | None = None,
    ) -> None:
        if also is not None and not isinstance(also, list | tuple):
            raise SettingError(f"also is a {type(also).__name__}. Expected a list of models.")
        settings = Settings.from_arguments(locals())
        decision = assemble([model, *(also or ())], cases, columns, settings, scores)
        names = tuple(map(str, () if columns is None else columns))
        implied = implied_columns(cases, names or None, decision.schema, decision.cases)
        problem = Problem(decision, settings, names, implied=implied)
        for fault in problem.faults():
            raise SettingError(fault)
        for caution in cautions(decision, settings, problem.limits):
            warn(caution)
        vars(self)["_problem"] = with_lasting(problem, retrained, cases, columns)

    def __repr__(self) -> str:
        names = ", ".join(limit.column.name for limit in self._problem.limits) or "nothing"
        shown = f"<Explainer of {type(self.model).__name__}: {self._problem.decision.describe()}; may change: {names}>"
        return "\n".join(str(part) for part in (shown, self.report, self.lasting) if part is not None)

    @property
    def lasting(self) -> Lasting | None:
        """Where `lasting` is set: the rate that was reached, who still gets advice, and the extra cost."""
        return self._problem.lasting

    @property
    def report(self) -> FitReport | None:
        """What `monocf.fit` found out, where it trained the model."""
        return self._problem.report

    @property
    def model(self) -> Any:
        """The model object. One from `fit` has `predict_proba` and `predict` for raw tables."""
        return self._problem.decision.model.native

    @property
    def features(self) -> Mapping[str, Feature]:
        return MappingProxyType(self._problem.settings.features)

    @property
    def desired(self) -> Any:
        return self._problem.settings.desired

    @property
    def cutoff(self) -> float | str | None:
        return self._problem.settings.cutoff

    @property
    def fingerprint(self) -> str:
        """Names the decision: it changes with the models, the threshold or policy. Saving and loading keep it."""
        from monocf.persistence.archive import fingerprint

        return fingerprint(self._problem)

    def explain(
        self,
        rows: Any,
        k: int | None = 5,
        max_changes: int | None = 3,
        method: str | Method = "exact",
        threads: int | None = None,
        time_limit: float | None = 10,
        *,
        distinct: bool = True,
        features: Overrides = None,
        effort: int | None = EFFORT,
    ) -> Explanations:
        """Explain each row of a table.

        Args:
            rows: A pandas, polars or pyarrow table, a NumPy array, or a list of mappings.
            k: How many answers a row gets at most. None gives all.
            max_changes: How many features an answer may change. None lifts the cap.
            method: "exact", "mbc" or "gcf", or an `MBC` or `GCF` with options.
            threads: By default, one for each core.
            time_limit: Seconds for one row, or None.
            distinct: Give at most one answer for each set of changed features.
            features: Limits for this call only. An option that is left out keeps the explainer's value, so
                `{"income": {"max_move": 300}}` keeps its direction.
            effort: Where the model cannot be read, the most points that a proof may try for one row, or None.

        Returns:
            One `Explanation` for each row, in input order. One row's trouble never stops the others.

        Examples:
            >>> explainer.explain(applicants, k=1)[2].counterfactuals[0].changes
            {'income': 5300}
        """
        return self._problem.with_effort(effort).explain(
            rows, k, max_changes, method, threads, time_limit, distinct=distinct, features=features
        )

    def explain_one(self, row: Any, *arguments: Any, **options: Any) -> Explanation:
        """Explain a mapping, a pandas Series or a table of one row. It takes the same options as `explain`.

        Examples:
            >>> explainer.explain_one(applicants.iloc[2], features={"income": "never"}).counterfactuals[0].changes
            {'card_debt': 6100}
        """
        table = self._problem.table_of_one(row)
        return self.explain(table, *arguments, **options)[0]

    def ladder(
        self,
        rows: Any,
        grades: Mapping[str, float | str],
        max_changes: int | None = 3,
        *,
        threads: int | None = None,
        time_limit: float | None = 10,
        features: Overrides = None,
        effort: int | None = EFFORT,
    ) -> "Ladder":
        """The cheapest way to each better grade or price.

        Each of `grades` replaces only the threshold: the cutoff, or where a score decides `at_least`, or else
        `at_most`. The other arguments are those of `explain`.

        Returns:
            For each row, an `Explanation` by grade. `to_frame()` has `grade`, then the columns of `explain(k=1)`.

        Examples:
            >>> ways = explainer.ladder(applicants, {"B": 0.7, "A": 0.9})[2]
            >>> ways["B"].counterfactuals[0].cost <= ways["A"].lower_bound
            True
        """
        from monocf.ladder import ladder

        return ladder(self._problem.with_effort(effort), rows, grades, max_changes, threads, time_limit, features)

    def diagnose(
        self,
        rows: Any,
        max_changes: int | None = 3,
        *,
        time_limit: float | None = 10,
        features: Overrides = None,
        effort: int | None = EFFORT,
    ) -> "Diagnoses":
        """For rows where nothing works: how near they can get, what blocks them, and which limit to loosen.

        The arguments are those of `explain`.

        Returns:
            One `Diagnosis` for each row, and `to_frame()`.

        Examples:
            >>> explainer.diagnose(applicants.iloc[[76]])[0].loosening.text
            'Let monthly income move by $1,960 instead of $1,062'
        """
        from monocf.diagnosis.diagnosis import diagnose

        return diagnose(self._problem.with_effort(effort), rows, max_changes, time_limit, features)

    def reasons(
        self,
        rows: Any,
        k: int | None = 4,
        *,
        reference: Literal["all", "cutoff"] = "all",
        groups: Mapping[str, Sequence[str]] | None = None,
        locale: str | None = None,
        wording: str | PathLike[str] | None = None,
        time_limit: float | None = 10,
    ) -> "Reasons":
        """The principal reasons for each refusal: broken requirements, then the factors furthest behind a group's.

        Args:
            rows: As for `explain`.
            k: The most reasons for a row, or None for all. Broken requirements are never left out.
            reference: The group to compare with: all cases, or those just above the cutoff.
            groups: Replaces the explainer's `reason_groups`.
            locale: The language of the sentences and the format of their numbers, such as "de_DE" or "en_US".
            wording: The path of your own catalogue of sentences, labels and units.
            time_limit: Seconds for one row, or None. Past it every reason is still given, but `could_turn` is None.

        Returns:
            For each row its `status` and `reasons`, and `to_frame()`.

        Examples:
            >>> [reason.name for reason in explainer.reasons(applicants, k=2)[2].reasons]
            ['card_debt', 'term_months']
        """
        from monocf.reasons.reasons import principal_reasons

        words = wording_for(locale, wording)
        return principal_reasons(self._problem, rows, k, reference, groups, wording=words, time_limit=time_limit)

    def notices(
        self,
        rows: Any,
        template: str | PathLike[str] | None = None,
        *,
        max_reasons: int | None = 4,
        max_advice: int = 3,
        reference: Literal["all", "cutoff"] = "all",
        max_changes: int | None = 3,
        time_limit: float | None = 10,
        locale: str | None = None,
        wording: str | PathLike[str] | None = None,
        effort: int | None = EFFORT,
    ) -> "Notices":
        """A letter for each refused row, with its reasons and advice.

        Args:
            rows: The applicants. A template can show any of their columns.
            template: The path of your own Jinja template for an HTML letter.
            max_reasons: As `k` of `reasons`.
            max_advice: As `k` of `explain`. 0 leaves advice out.

        The other arguments are those of `reasons` and `explain`.

        Returns:
            The letters, each with `id`, `html`, `reasons` and `to_pdf()`, and `save(folder)`.

        Examples:
            >>> explainer.notices(applicants.head(3))[0].id
            'synthetic-2003'
        """
        from monocf.notices.notices import NoticeWriter

        options = template, max_reasons, max_advice, reference, max_changes, time_limit
        return NoticeWriter(self._problem.with_effort(effort), *options, wording=wording_for(locale, wording)).notices(
            rows
        )

    def actions(
        self,
        rows: Any,
        n: int = 5,
        *,
        max_changes: int | None = 3,
        max_cost: float | None = None,
        time_limit: float | None = 10,
        threads: int | None = None,
        effort: int | None = EFFORT,
    ) -> "Actions":
        """The `n` common actions that turn the most refusals, with exact counts and a bound on the best possible.

        An action counts only for people whose limits allow it, and to whom it costs at most `max_cost`. The other
        arguments are those of `explain`.

        Returns:
            The actions, each with the `changes` of every row that it turns. `to_frame()` has `action`, `turned` (beyond
                the actions above it), `cumulative`, `alone` and the median `cost`.

        Examples:
            >>> explainer.actions(applicants, n=3, max_changes=2).turned
            100
        """
        from monocf.portfolio.actions import common_actions

        return common_actions(self._problem.with_effort(effort), rows, n, max_changes, max_cost, time_limit, threads)

    def compare(
        self,
        challenger: Any,
        rows: Any,
        k: int | None = 5,
        *,
        max_changes: int | None = 3,
        time_limit: float | None = 10,
        threads: int | None = None,
        effort: int | None = EFFORT,
        advice: Any = None,
    ) -> "Comparison":
        """Whose decision a challenger changes, and which of this explainer's answers it accepts.

        `challenger` is another `Explainer`, or a model of the same columns that takes this one's settings. `advice`
        is what `explain` gave these rows, or its table, as it was sent. Without it, they are explained afresh. The
        other arguments are those of `explain`.

        Returns:
            A comparison, whose `to_frame()` has `id`, `accepted_before`, `accepted`, `advice_holds` for the cheapest
                answer, and how many of the `k` `answers` are `answers_holding`. With `advice`, `ranks_lapsed` names
                the others.

        Examples:
            >>> changes = explainer.compare(Explainer(model, loans), applicants).to_frame()
        """
        from monocf.portfolio.comparison import compare

        other = challenger._problem if isinstance(challenger, Explainer) else with_model(self._problem, challenger)
        return compare(self._problem.with_effort(effort), other, rows, k, max_changes, time_limit, threads, advice)

    def audit(
        self,
        rows: Any,
        by: str | Sequence[str] | None = None,
        *,
        max_changes: int | None = 3,
        time_limit: float | None = 10,
        threads: int | None = None,
        reference: Any = None,
        actions: int = 5,
        effort: int | None = EFFORT,
    ) -> "Audit":
        """Who has recourse and at what cost, overall and for each group of the `by` columns.

        `reference` is the group against which adverse impact is measured, or one for each column, as in
        `{"gender": "male"}`. `actions` is how many common actions to report, and may be 0.

        Returns:
            The audit, with `save(path)` for a .html or .json file, `to_html()` and `to_dict()`.

        Examples:
            >>> explainer.audit(applicants, by="gender", reference="male").to_dict()["overall"]["refused"]["count"]
            179
        """
        from monocf.audit.audit import audit

        return audit(self._problem.with_effort(effort), rows, by, max_changes, time_limit, threads, reference, actions)

    def certify(
        self, rows: Any, max_changes: int | None = 3, *, time_limit: float | None = 60, features: Overrides = None
    ) -> "Certificates":
        """For each row, a proof of its cheapest answer, or that it has none, which `monocf verify` can check.

        The arguments are those of `explain`.

        Returns:
            One certificate for each row, and `save_model(path)`. A row that has no proof has no `text`, and says why
                in its `message`.

        Examples:
            >>> explainer.certify(applicants.iloc[[2]])[0].save("proof.json")
        """
        from monocf.certificates.certificates import certify

        return certify(self._problem, rows, max_changes, time_limit, features)

    def monotonicity(self, time_limit: float | None = 10) -> "dict[str, Monotonicity]":
        """For each feature, the proved direction of P(desired), or two rows that show there is none.

        Args:
            time_limit: Seconds for one feature, or None.

        Returns:
            A result for each feature that the main model reads.

        Examples:
            >>> explainer.monotonicity()["income"].direction
            'increasing'
        """
        from monocf.monotonicity import monotonicity

        return monotonicity(self._problem, time_limit)

    def explanation_cases(self, method: str | Method = "mbc", max_changes: int | None = 3) -> "ExplanationCases":
        """The pairs of cases that MBC and GCF work from: how many there are, and which features were dropped."""
        from monocf.case_based.cases import explanation_cases

        return explanation_cases(self._problem.decision, method_for(method), max_changes)

    def save(self, path: str | PathLike[str]) -> None:
        """Write a .mcf file. It holds the case base, so guard it like the training data."""
        from monocf.persistence.archive import save

        save(self._problem, path)


def problem_of(explainer: Explainer) -> Problem:
    """What the rest of monocf works on. Being a function, this stays out of the explainer's public surface."""
    return explainer._problem


def explainer_of(problem: Problem) -> Explainer:
    explainer = Explainer.__new__(Explainer)
    vars(explainer)["_problem"] = problem
    return explainer


def load(
    path: str | PathLike[str],
    model: Any = None,
    also: Sequence[Any] | None = None,
    scores: Mapping[str, Any] | None = None,
) -> Explainer:
    """Open a .mcf file. Nothing in it is unpickled.

    Args:
        path: A file that `Explainer.save` or `monocf fit` wrote.
        model: The model that was saved, or the path of its own file, where the .mcf file does not hold it.
        also: Likewise for the explainer's `also`, in the same order. None stands for a model that the file holds.
        scores: Likewise for some of the explainer's `scores`, by name.

    Examples:
        >>> explainer.save("copy.mcf")
        >>> monocf.load("copy.mcf").fingerprint == explainer.fingerprint
        True
    """
    from monocf.persistence.archive import open_problem

    return explainer_of(open_problem(path, model, also, scores, reads_files=False))
