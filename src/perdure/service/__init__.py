"""What a client can ask for, as HTTP routes. A module's `@route` functions are found by the app."""
