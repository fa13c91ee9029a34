"""One module per command, each with `add_arguments` and `main`. Heavy imports wait for `main`."""
