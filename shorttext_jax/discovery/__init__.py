"""What unlabelled rows show: groups that could be classes, and drift."""
