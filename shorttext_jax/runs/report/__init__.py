"""`report.html`: a run or an evaluation in pictures."""
