"""Scripts for working on allograph itself. They are not installed."""
