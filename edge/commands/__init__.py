"""The runtime's subcommands. Each imports what is slow only when it runs."""
