"""A letter as a PDF, laid out by WeasyPrint from the same HTML."""

from collections.abc import Callable

from monocf.errors import MonocfError


def pdf_maker() -> Callable[[str], bytes]:
    """A function from a letter to its PDF. Letters share its fonts, which take long to find."""
    try:
        from weasyprint import HTML
        from weasyprint.text.fonts import FontConfiguration
        from weasyprint.urls import URLFetcher
    except ImportError:
        raise MonocfError("PDF letters need WeasyPrint. In monocf's folder, run: pip install '.[pdf]'") from None
    except OSError as error:
        raise MonocfError(
            f"PDF letters need the Pango library, which WeasyPrint could not load ({error}). "
            "On Debian or Ubuntu: apt install libpangoft2-1.0-0. On macOS: brew install pango."
        ) from None
    # A template may put an applicant's text in an address. So a letter loads nothing that it does not hold itself.
    fonts, fetcher = FontConfiguration(), URLFetcher(allowed_protocols={"data"})
    return lambda letter: bytes(HTML(string=letter, url_fetcher=fetcher).write_pdf(font_config=fonts))
