"""Classification and regression of rows that lead to other rows: several tables, kinds of node, and dated edges."""
