"""Upgrades what an earlier release stored, once, as it is opened. No other code knows the old formats."""
