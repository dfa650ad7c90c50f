"""The learning experiment on a folder of SQLite databases and questions about them."""
