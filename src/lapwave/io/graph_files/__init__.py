"""Files that hold a whole graph, as markup or as arrays."""
