-- What the owner has allowed for good: one exact command or path, in one workspace on one backend.
CREATE TABLE approval_rules (
    id text PRIMARY KEY,
    owner text NOT NULL,
    subject text NOT NULL,
    backend text NOT NULL,
    directory text NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now()
);
CREATE UNIQUE INDEX ON approval_rules (owner, backend, md5(directory), md5(subject));

CREATE TABLE rewinds (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    session_id text NOT NULL REFERENCES sessions ON DELETE CASCADE,
    turn_id text NOT NULL REFERENCES turns ON DELETE CASCADE,
    -- The messages that it hid.
    hidden bigint[] NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX ON rewinds (session_id);
CREATE INDEX ON rewinds (turn_id);

-- A stretch in which a turn or a rewind changed a workspace, as the git trees at its start and its end.
CREATE TABLE checkpoints (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    session_id text NOT NULL REFERENCES sessions ON DELETE CASCADE,
    -- Empty for a rewind's.
    turn_id text NOT NULL,
    sandbox text NOT NULL,
    is_open boolean NOT NULL DEFAULT true,
    before text NOT NULL DEFAULT '',
    after text NOT NULL DEFAULT '',
    -- Files that were too large to record at its start.
    left_out text[] NOT NULL DEFAULT '{}',
    problem text NOT NULL DEFAULT '',
    made_by bigint REFERENCES rewinds ON DELETE CASCADE,
    reverted_by bigint REFERENCES rewinds ON DELETE SET NULL,
    created_at timestamptz NOT NULL DEFAULT now()
);
CREATE UNIQUE INDEX ON checkpoints (turn_id, session_id, sandbox) WHERE is_open;
CREATE INDEX ON checkpoints (session_id);
CREATE INDEX ON checkpoints (made_by) WHERE made_by IS NOT NULL;
CREATE INDEX ON checkpoints (reverted_by) WHERE reverted_by IS NOT NULL;
