"""Edge tables, and the other ways in which text lists edges."""
