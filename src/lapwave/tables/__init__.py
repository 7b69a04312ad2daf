"""Tables as people save them. Nothing here knows of graphs or of torch."""
