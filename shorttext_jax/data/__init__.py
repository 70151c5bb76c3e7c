"""From files and tables to a `Dataset`, and from predictions back to files."""
