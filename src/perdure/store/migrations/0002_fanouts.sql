-- A set of turns that run side by side, `width` at a time: the sub-agents of one call, or a batch.
CREATE TABLE fanouts (
    id text PRIMARY KEY,
    owner text NOT NULL,
    kind text NOT NULL,
    session_id text NOT NULL REFERENCES sessions ON DELETE CASCADE,
    turn_id text REFERENCES turns ON DELETE CASCADE,
    width integer NOT NULL,
    -- No turn waits for it.
    background boolean NOT NULL,
    members text[] NOT NULL DEFAULT '{}',
    created_at timestamptz NOT NULL DEFAULT now(),
    finished_at timestamptz
);
CREATE INDEX ON fanouts (session_id);
CREATE INDEX ON fanouts (turn_id);
CREATE INDEX ON fanouts (created_at) WHERE finished_at IS NULL;
