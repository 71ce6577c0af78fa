"""The `demur` command: it parses, composes and prints."""
