-- Written before the sandbox is made, and kept after its session is deleted, until the sandbox is gone.
CREATE TABLE sandboxes (
    id text PRIMARY KEY,
    owner text NOT NULL,
    -- The `sandbox` of the sessions that use it.
    session_id text NOT NULL,
    backend text NOT NULL,
    settings jsonb NOT NULL,
    directory text NOT NULL,
    -- Empty if any worker can reach it.
    host text NOT NULL,
    state text NOT NULL DEFAULT 'starting' CHECK (state IN ('starting', 'awake', 'stopped', 'removed')),
    -- The state before 'starting'.
    was text NOT NULL DEFAULT '',
    instance text NOT NULL DEFAULT '',
    disk text NOT NULL DEFAULT '',
    saved text NOT NULL DEFAULT '',
    survey jsonb NOT NULL DEFAULT '{}',
    -- The latest loss, and the sessions that know of it.
    loss text NOT NULL DEFAULT '',
    lost_at timestamptz,
    told text[] NOT NULL DEFAULT '{}',
    -- While one worker stops or removes it, nobody else may use it.
    held_until timestamptz NOT NULL DEFAULT 'epoch',
    -- Why it could not be stopped or removed, and when that is next tried.
    error text NOT NULL DEFAULT '',
    retry_at timestamptz NOT NULL DEFAULT 'epoch',
    created_at timestamptz NOT NULL DEFAULT now(),
    used_at timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX ON sandboxes (session_id);
CREATE INDEX ON sandboxes (host) WHERE state <> 'removed';
CREATE INDEX ON sessions (sandbox);

-- Whether the model knows how a background command ended, and the end of its output.
ALTER TABLE commands ADD told boolean NOT NULL DEFAULT false, ADD tail text NOT NULL DEFAULT '';
CREATE INDEX ON commands (id) WHERE background AND NOT told;
