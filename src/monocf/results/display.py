"""Results at a prompt and in a notebook."""

from collections.abc import Iterable, Mapping, Sequence
from html import escape
from typing import Any

Line = Mapping[str, object]  # one row of a table, by heading. None leaves a cell empty


class Tabular:
    """A result that a notebook shows as a table."""

    def _lines(self) -> Sequence[Line]:
        raise NotImplementedError

    def _summary(self) -> str:
        return ""

    def _repr_html_(self) -> str:
        lines = self._lines()
        headings = list(dict.fromkeys(name for line in lines for name, cell in line.items() if cell is not None))

        def row(tag: str, cells: Iterable[object]) -> str:
            texts = ("" if cell is None else escape(str(cell)) for cell in cells)
            return "<tr>" + "".join(f'<{tag} style="text-align:left">{text}</{tag}>' for text in texts) + "</tr>"

        body = "".join(row("td", map(line.get, headings)) for line in lines)
        notes = "".join(f"<p>{escape(text)}</p>" for text in self._summary().splitlines())
        table = f"<table><thead>{row('th', headings)}</thead><tbody>{body}</tbody></table>"
        # Notebooks take dollar signs for mathematics unless told otherwise.
        return f'<div class="tex2jax_ignore mathjax_ignore">{table}{notes}</div>'


def framed(page: str, title: str) -> str:
    """A whole page, for a notebook. The frame keeps its styles in, and runs no script."""
    style = "width:100%;height:40rem;border:0;background:#fff"
    return f'<iframe sandbox title="{escape(title)}" style="{style}" srcdoc="{escape(page)}"></iframe>'


def under(head: Line, lines: Sequence[Line]) -> list[Line]:
    """Several lines about one row, of which only the first says which row that is."""
    return [{**head, **(lines[0] if lines else {})}, *lines[1:]]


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
    """A row's `outcome`, and the requirements that it breaks."""
    return f"{outcome(result)}; fails {', '.join(result.failed)}" if result.failed else outcome(result)


def headline(result: Any, status: str) -> str:
    facts = standing(result)
    return f"{status} ({facts})" if facts else status
