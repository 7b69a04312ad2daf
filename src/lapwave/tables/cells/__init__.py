"""From a column's cells to numbers, quantities, dates and times."""
