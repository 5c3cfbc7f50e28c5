"""Plain code that reduces runbooks, tables, series and logs to findings."""
