"""The named types that the store, the service and the client share."""
