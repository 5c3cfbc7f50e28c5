"""What comes from Slack: clicks on buttons and mentions, over HTTP or Socket Mode."""
