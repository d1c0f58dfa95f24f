"""Messages, argument checks, atomic writes and the HTML repr registry."""
