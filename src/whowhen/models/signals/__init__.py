"""Signals that mean the same in every agent system, and the model that weighs them."""
