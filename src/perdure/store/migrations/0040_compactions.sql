-- Compactions that a user asked for. A worker takes one by setting `claimed_at`.
CREATE TABLE compactions (
    id bigserial PRIMARY KEY,
    owner text NOT NULL,
    session_id text NOT NULL REFERENCES sessions ON DELETE CASCADE,
    turn_id text NOT NULL REFERENCES turns ON DELETE CASCADE,
    claimed_at timestamptz,
    summarised integer,
    error text,
    finished_at timestamptz
);
CREATE UNIQUE INDEX ON compactions (session_id) WHERE finished_at IS NULL;
CREATE INDEX ON compactions (turn_id);
