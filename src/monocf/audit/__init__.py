"""Who has recourse and at what cost, overall and by group."""
