"""One self-contained HTML page about recorded episodes."""
