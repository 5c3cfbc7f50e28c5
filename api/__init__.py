"""The HTTP surface: alert senders, incident routes and the console."""
