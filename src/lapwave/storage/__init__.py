"""Folders and files on disk: atomic writes, locks, manifests, and the formats of runs and stores."""
