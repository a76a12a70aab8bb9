"""The subcommands of `allograph`."""
