"""The columns of a node table: ids, features and the target."""
