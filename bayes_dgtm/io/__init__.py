"""Files: tables, saved fits and the bundled series."""
