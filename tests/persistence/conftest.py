import hashlib
import warnings
import zipfile

import pytest

import monocf


@pytest.fixture
def explainer_of():
    """An explainer of one of the zoo's models, and some rows to explain."""
    from persistence.cross_version import records
    from zoo import build

    def make(name, **options):
        model, cases, features, labels = build(name)
        with warnings.catch_warnings(action="ignore"):
            return monocf.Explainer(model, cases, features, **{"desired": labels[1]} | options), records(cases)

    return make


@pytest.fixture
def rewrite():
    """Change the entries of a file in place. Unless told not to, bring its checksums into line."""

    def change(path, edit, checksums=True):
        with zipfile.ZipFile(path) as archive:
            entries = {name: archive.read(name) for name in archive.namelist()}
        edit(entries)
        if checksums:
            del entries["SHA256SUMS"]
            entries["SHA256SUMS"] = "".join(f"{hashlib.sha256(x).hexdigest()}  {name}\n" for name, x in entries.items())
        with zipfile.ZipFile(path, "w") as archive:
            for name, data in entries.items():
                archive.writestr(name, data)

    return change


@pytest.fixture
def spoil_the_library_file(rewrite):
    """Make the main model of a file unreadable, so that it loads from its stored graph."""

    def spoil(entries):
        for name in entries:
            if name.startswith("models/0/model."):
                entries[name] = b"{}"

    return lambda path: rewrite(path, spoil)
