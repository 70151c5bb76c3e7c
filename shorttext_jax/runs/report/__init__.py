"""Renders `report.html`, which shows a run or an evaluation in pictures."""
