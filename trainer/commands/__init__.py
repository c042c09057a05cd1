"""The trainer's subcommands. Each imports what is slow only when it runs."""
