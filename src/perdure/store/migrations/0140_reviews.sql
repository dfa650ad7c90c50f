-- Turns that wait to be reviewed together.
CREATE TABLE unreviewed_turns (
    turn_id text PRIMARY KEY REFERENCES turns ON DELETE CASCADE,
    owner text NOT NULL,
    session_id text NOT NULL,
    number integer NOT NULL,
    ended_at timestamptz NOT NULL DEFAULT now(),
    -- Set once the session was found too cheap to pay for another review yet.
    postponed boolean NOT NULL DEFAULT false
);
CREATE INDEX ON unreviewed_turns (session_id, number);

-- Whether the owner has been told of the change.
ALTER TABLE changes ADD told boolean NOT NULL DEFAULT true;
CREATE INDEX ON changes (owner) WHERE NOT told;
