"""Jobs that join packages."""
