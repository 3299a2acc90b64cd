"""Letters for refused applicants."""
