"""Command-line launchers: they parse flags, call the library and print."""
