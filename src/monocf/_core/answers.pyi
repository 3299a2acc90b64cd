from typing import Any

TIE: float

def compare_answers(first: Any, second: Any) -> int: ...
