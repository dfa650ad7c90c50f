CREATE TABLE honcho_outbox (
    turn_id text PRIMARY KEY REFERENCES turns ON DELETE CASCADE,
    owner text NOT NULL,
    due_at timestamptz NOT NULL DEFAULT now()
);
