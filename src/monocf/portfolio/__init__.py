"""Questions about a whole book of applicants."""
