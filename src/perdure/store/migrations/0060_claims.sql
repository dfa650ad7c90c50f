-- Ids are counters, which a restore rolls back while a sandbox keeps its files. So what a call leaves in a sandbox is
-- named by its id and a random nonce. Rows without one keep the bare id, under which their commands may be running.
ALTER TABLE tool_calls ADD nonce text NOT NULL DEFAULT '';
ALTER TABLE commands ADD nonce text NOT NULL DEFAULT '';
