"""Results at a prompt and in a notebook."""

from collections.abc import Iterator, Mapping, Sequence
from html import escape
from typing import Any

SHOWN = 10


def outcome(result: Any) -> str:
    """The number on which the decision turns, for a row or an answer, such as "score 612" or "probability 0.450"."""
    if result.score is not None:
        return f"score {result.score:,.6g}" if abs(result.score) < 1e6 else f"score {result.score:,.0f}"
    return "" if result.probability is None else f"probability {result.probability:.3f}"


def apart_from(value: float, ends: Sequence[float], is_score: bool) -> str:
    """A score or a probability, with as many digits as it takes not to be mistaken for an end of the threshold."""

    def write(number: float, more: int) -> str:
        if not is_score:
            return f"{number:.{3 + more}f}"
        return f"{number:,.{6 + more}g}" if abs(number) < 1e6 else f"{number:,.{more}f}"

    clear = (x for x in range(12) if all(end == value or write(end, x) != write(value, x) for end in ends))
    return write(value, next(clear, 12))


def standing(result: Any) -> str:
    """The same for a row, and the requirements that it breaks."""
    return outcome(result) + f"; fails {', '.join(result.failed)}" * bool(result.failed)


def as_text(explanations: Sequence[Any], counts: Mapping[str, int] | None = None) -> str:
    lines = []
    for explanation in explanations[:SHOWN]:
        lines.append(f"{explanation.id}: {_headline(explanation)}")
        for rank, answer in enumerate(explanation.counterfactuals, start=1):
            lines.append(f"  {rank}. {answer.advice} (cost {answer.cost:.3g}, {outcome(answer)})")
        if explanation.message:
            lines.append(f"  {explanation.message}")
    return "\n".join([*lines, *_summary(counts)])


def as_html(explanations: Sequence[Any], counts: Mapping[str, int] | None = None) -> str:
    def row(tag: str, *cells: object) -> str:
        return "<tr>" + "".join(f'<{tag} style="text-align:left">{escape(str(x))}</{tag}>' for x in cells) + "</tr>"

    rows = []
    for explanation in explanations[:SHOWN]:
        lines = [(x.advice, f"{x.cost:.3g}", outcome(x).split()[1]) for x in explanation.counterfactuals]
        lines += [(explanation.message or "", "", "")] if explanation.message or not lines else []
        for at, line in enumerate(lines):
            rows.append(row("td", *((explanation.id, _headline(explanation)) if at == 0 else ("", "")), *line))
    by_score = any(explanation.score is not None for explanation in explanations[:SHOWN])
    head = row("th", "id", "result", "advice", "cost", f"{'score' if by_score else 'probability'} after")
    summary = "".join(f"<p>{line}</p>" for line in _summary(counts))
    # Notebooks take dollar signs for mathematics unless told otherwise.
    table = f'<table class="tex2jax_ignore mathjax_ignore"><thead>{head}</thead><tbody>{"".join(rows)}</tbody></table>'
    return table + summary


def _headline(explanation: Any) -> str:
    proof = ", proved" if explanation.proved and explanation.status != "already" else ""
    return f"{explanation.status}{proof}" + (f" ({facts})" if (facts := standing(explanation)) else "")


def _summary(counts: Mapping[str, int] | None) -> Iterator[str]:
    if counts is not None:
        total = sum(counts.values())
        parts = "".join(f", {count:,} {status}" for status, count in counts.items())
        more = f" The first {SHOWN} are shown; to_frame() has all." if total > SHOWN else ""
        yield f"{total:,} row{'s' * (total != 1)}{parts.replace(',', ':', 1)}.{more}"
