"""Failed runs, grouped by what went wrong. No torch and no I/O."""

from whowhen.reports.patterns.causes import Example
from whowhen.reports.patterns.changes import Change, Count
from whowhen.reports.patterns.grouping import Pattern, Report, group_failures
from whowhen.reports.patterns.summary import Summary

__all__ = ["Change", "Count", "Example", "Pattern", "Report", "Summary", "group_failures"]
