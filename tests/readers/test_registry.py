"""A new line in the registry cannot harm other libraries' models."""

from sklearn.tree import DecisionTreeClassifier

from monocf.readers import registry


class Slotted:
    __slots__ = ()


def test_a_class_that_a_library_lacks_is_passed_over(monkeypatch):
    monkeypatch.setattr(registry, "_READERS", (("sklearn.tree", "Renamed", "toy", "Toy"), *registry._READERS))
    assert registry.reader_name(DecisionTreeClassifier()) == ("scikit", "Averaged")


def test_a_model_may_have_slots(monkeypatch):
    monkeypatch.setattr(registry, "reader_name", lambda _: ("toy", "Toy"))
    assert registry.overridden(Slotted()) is None
