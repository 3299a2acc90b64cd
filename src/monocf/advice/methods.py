"""The ways to find counterfactuals, behind one interface."""

from monocf.case_based.gcf import GCF
from monocf.case_based.mbc import MBC
from monocf.errors import SettingError, suggest
from monocf.search.base import Method
from monocf.search.exact import Exact

_BY_NAME: dict[str, type[Method]] = {"exact": Exact, "mbc": MBC, "gcf": GCF}


def method_for(method: str | Method) -> Method:
    if isinstance(method, Method):
        return method
    if not isinstance(method, str) or method.lower() not in _BY_NAME:
        raise SettingError(f"method is {method!r}. {suggest(method, _BY_NAME)}")
    return _BY_NAME[method.lower()]()
