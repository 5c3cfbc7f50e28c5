"""Clients that tell people: signed webhooks and Slack."""
