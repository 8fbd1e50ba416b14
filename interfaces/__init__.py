"""The command line, the HTTP server and the adapters, which translate to and from `Lore`."""
