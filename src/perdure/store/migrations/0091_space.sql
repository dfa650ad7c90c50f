-- A change to a large file has empty sides. It keeps the digests of both, and the stretches that were replaced.
ALTER TABLE edits
    ADD digests text[] NOT NULL DEFAULT '{}',
    ADD offsets bigint[] NOT NULL DEFAULT '{}',
    ADD olds bytea[] NOT NULL DEFAULT '{}',
    ADD news bytea[] NOT NULL DEFAULT '{}';

-- Set while a command that has ended has more output in its sandbox than is kept for long.
ALTER TABLE commands ADD is_large boolean NOT NULL DEFAULT false;
CREATE INDEX ON commands (session_id) WHERE is_large;

ALTER TABLE sandboxes
    DROP CONSTRAINT sandboxes_requested_check,
    ADD CHECK (requested IN ('stop', 'remove', 'tidy')),
    ADD tidied_at timestamptz NOT NULL DEFAULT 'epoch';
ALTER TABLE sandboxes ALTER tidied_at SET DEFAULT now();
