"""The web dashboard. Its pages are made on the server, from what the typed client gives."""
