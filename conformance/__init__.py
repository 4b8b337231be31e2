"""Cases, backends, verdicts and causes. Everything here is private; the public names are in `opconform`."""
