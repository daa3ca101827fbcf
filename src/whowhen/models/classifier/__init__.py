"""The step classifier."""
