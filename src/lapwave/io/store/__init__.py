"""The store: a graph with its ids, features and labels on disk, for graphs that are too large for memory."""

from lapwave.io.store.importing import import_tables
from lapwave.io.store.opening import Store, describe_store, open_store
from lapwave.storage.stores import is_store

__all__ = ["Store", "describe_store", "import_tables", "is_store", "open_store"]
