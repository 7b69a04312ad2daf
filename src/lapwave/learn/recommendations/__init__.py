"""Recommending items to users with graph filters. It knows matrices; `learn.links` brings the graphs and splits."""
