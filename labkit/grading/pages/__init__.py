"""The class page, question pages and feedback."""
