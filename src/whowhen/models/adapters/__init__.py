"""Stored models, and any MODEL as an attributor."""
