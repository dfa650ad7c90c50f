"""All SQL: numbered migrations, and one module a table family."""
