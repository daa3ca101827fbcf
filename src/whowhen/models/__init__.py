"""Backbones, and the judges built on them."""
