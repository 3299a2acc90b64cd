TIE: float
