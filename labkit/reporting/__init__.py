"""HTML and Markdown reports, and notebook reprs."""
