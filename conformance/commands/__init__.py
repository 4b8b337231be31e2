"""One module per subcommand, each with a `main(arguments)` that returns an exit status."""
