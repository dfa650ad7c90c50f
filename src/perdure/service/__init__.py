"""What a client can ask for, as FastAPI routers. The rules are the features'; a route only calls them."""
