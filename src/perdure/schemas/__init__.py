"""The named types that the store, the service and the client share. A released field keeps its name and its form."""
