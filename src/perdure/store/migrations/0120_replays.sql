-- One version of a skill, to be compared with another by replaying past turns.
CREATE TABLE skill_tests (
    id text PRIMARY KEY,
    owner text NOT NULL,
    skill_id bigint NOT NULL REFERENCES skills ON DELETE CASCADE,
    version integer NOT NULL,
    -- The version on the other side, or NULL for no skill.
    baseline integer,
    -- The skills that this version merges in.
    absorbed bigint[] NOT NULL,
    budget double precision,
    -- It has the checkpoints, and makes the copies.
    host text NOT NULL,
    -- Set if the curator asked for it. `settled` says that the curator has acted on the result.
    run_id text REFERENCES curator_runs ON DELETE CASCADE,
    settled boolean NOT NULL DEFAULT false,
    stopping boolean NOT NULL DEFAULT false,
    error text,
    created_at timestamptz NOT NULL DEFAULT now(),
    finished_at timestamptz
);
CREATE INDEX ON skill_tests (skill_id, version);
CREATE INDEX ON skill_tests (run_id);
CREATE INDEX ON skill_tests (host) WHERE finished_at IS NULL;

-- A past turn in a test. A replay's own session is removed once it is judged, so its figures are kept here.
CREATE TABLE skill_test_cases (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    test_id text NOT NULL REFERENCES skill_tests ON DELETE CASCADE,
    turn_id text NOT NULL,
    judge text,
    skipped text NOT NULL,
    -- The git tree that both sides start from, and where that came from.
    tree text NOT NULL DEFAULT '',
    files_from text,
    with_version jsonb,
    without_version jsonb
);
CREATE INDEX ON skill_test_cases (test_id);

-- Set once a run has made its changes. With a budget for replays, it then goes on to test its merges.
ALTER TABLE curator_runs ADD tidied boolean NOT NULL DEFAULT false;
