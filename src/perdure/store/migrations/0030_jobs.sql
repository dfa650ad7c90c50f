CREATE TABLE jobs (
    id text PRIMARY KEY,
    owner text NOT NULL,
    key text,
    name text NOT NULL,
    prompt text NOT NULL,
    schedule text NOT NULL,
    timezone text NOT NULL,
    -- Intervals count from here.
    anchor timestamptz NOT NULL,
    catch_up text NOT NULL,
    overlap text NOT NULL,
    repeat integer NOT NULL,
    skills text[] NOT NULL,
    tools text[],
    backend text NOT NULL,
    model text NOT NULL,
    directory text NOT NULL,
    deliver text NOT NULL,
    risky text NOT NULL,
    paused boolean NOT NULL,
    -- The limits of the turn that made the job, which its runs keep.
    limits jsonb NOT NULL DEFAULT '{}',
    environment jsonb NOT NULL DEFAULT '{}',
    -- The first time that has been neither run nor recorded as missed. NULL once there is none.
    next_at timestamptz,
    -- When the Temporal Schedule must next be written. NULL for never.
    sync_at timestamptz DEFAULT now(),
    version integer NOT NULL DEFAULT 1,
    created_at timestamptz NOT NULL DEFAULT now(),
    UNIQUE (owner, key)
);
CREATE INDEX ON jobs (next_at) WHERE NOT paused;
CREATE INDEX ON jobs (sync_at);

CREATE TABLE job_runs (
    id bigserial PRIMARY KEY,
    owner text NOT NULL,
    job_id text NOT NULL REFERENCES jobs ON DELETE CASCADE,
    due_at timestamptz NOT NULL,
    manual boolean NOT NULL DEFAULT false,
    -- While its turn is stored, a started run has that turn's status.
    state text NOT NULL CHECK (state IN ('started', 'missed', 'skipped')),
    late boolean NOT NULL DEFAULT false,
    note text NOT NULL DEFAULT '',
    turn_id text UNIQUE REFERENCES turns ON DELETE SET NULL,
    created_at timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX ON job_runs (job_id, id);
