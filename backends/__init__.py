"""The sandbox protocol, the command runner, and one module a backend."""
