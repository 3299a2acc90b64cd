"""What the columns are, and which changes to them are allowed."""
