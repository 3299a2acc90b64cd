"""Printing and the phone layout in a second browser."""

import numpy as np
import pandas as pd
import pytest
from firefox import firefox  # noqa: F401
from on_page import pages_of
from stumps import model_of

from monocf import Explainer

# ruff: noqa: F811 (fixtures are passed by the names that they are imported under)

SETTLED = "document.querySelector('main:not([hidden]):not(:has([aria-busy=true])) .sentence')?.innerText"
FITS = "document.documentElement.scrollWidth <= innerWidth"


@pytest.mark.filterwarnings("ignore::monocf.MonocfWarning")
def test_the_page_a_letter_and_the_audit_fit_a_phone_and_print(firefox, serve, tmp_path):
    cases = pd.DataFrame(np.random.default_rng(0).integers(0, 100, (200, 45))).add_prefix("item ")
    explainer = Explainer(model_of(list(cases), ("item 0", 50, -2, 2)), cases, {"item 0": "up"})
    firefox.call("Navigate", url=serve(explainer).address)
    firefox.wait_for("document.querySelector('#answers button')")
    firefox.type("#field-0", "10")
    firefox.evaluate("document.querySelector('#answers button').click()")
    assert firefox.wait_for(SETTLED) == "Raise item 0 from 10 to at least 50"
    assert firefox.evaluate("innerWidth") == 320
    assert firefox.evaluate(FITS)
    pages = pages_of(firefox.pdf())
    assert len(pages) > 1
    assert all("What-if: not a notice of decision" in text for text in pages)

    # The letter of a file's row prints, until the file is saved again.
    row = cases.head(1).assign(**{"item 0": 20})
    row.to_csv(path := tmp_path / "rows.csv", index=False)
    firefox.evaluate("document.querySelector('#file').hidden = false")
    firefox.type("#file", str(path))
    firefox.wait_for(f"{SETTLED}?.includes('from 20')")
    firefox.evaluate("void (frames[0].print = () => (window.printed = frames[0].document.body.innerText))")
    firefox.evaluate("document.querySelector('#print').click()")
    assert "Raise item 0 from 20 to at least 50." in firefox.wait_for("window.printed")
    row.assign(**{"item 0": 90}).to_csv(path, index=False)
    firefox.call("Refresh")
    firefox.wait_for(SETTLED)
    firefox.evaluate("document.querySelector('#print').click()")
    assert "open it again" in firefox.wait_for("document.querySelector('#complaint').innerText")

    audit = explainer.audit(cases, by="item 1")
    for name, html in {"letter": explainer.notices(row)[0].html, "audit": audit.to_html()}.items():
        (tmp_path / f"{name}.html").write_text(html, encoding="utf-8")
        firefox.call("Navigate", url=(tmp_path / f"{name}.html").as_uri())
        assert firefox.evaluate(FITS)
        pages = pages_of(firefox.pdf())
        assert len(pages) == 1 if name == "letter" else "Adverse-impact ratio" in " ".join(pages)
