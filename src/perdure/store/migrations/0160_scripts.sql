-- A workflow is a session of the kind 'workflow'. Each attempt is a turn in it, whose text is the script.
CREATE TABLE scripts (
    id text PRIMARY KEY REFERENCES turns ON DELETE CASCADE,
    owner text NOT NULL,
    workflow text NOT NULL REFERENCES sessions ON DELETE CASCADE,
    -- JSON is kept as text here and below, since jsonb would change the order of keys.
    inputs text NOT NULL,
    -- What its random numbers and its clock start from. A retry keeps these.
    seed text NOT NULL,
    began_at timestamptz NOT NULL DEFAULT now(),
    zone text NOT NULL,
    -- The turn whose conversation hears the result.
    started_by text REFERENCES turns ON DELETE SET NULL,
    -- How many calls it has made, and how many results it has been handed.
    calls integer NOT NULL DEFAULT 0,
    handed integer NOT NULL DEFAULT 0,
    -- 0 until the interpreter has run.
    line integer NOT NULL DEFAULT 0,
    result text,
    error text
);
CREATE INDEX ON scripts (workflow);
CREATE INDEX ON scripts (owner);
CREATE INDEX ON scripts (started_by) WHERE started_by IS NOT NULL;

-- The journal. Handing a script these results in the order of `position` brings it back to where it was.
CREATE TABLE script_calls (
    script text NOT NULL REFERENCES scripts ON DELETE CASCADE,
    number integer NOT NULL,
    -- A digest of the function and its arguments, and how many equal calls came before.
    key text NOT NULL,
    function text NOT NULL,
    arguments text NOT NULL,
    summary text NOT NULL,
    line integer NOT NULL,
    state text NOT NULL DEFAULT 'queued' CHECK (state IN ('queued', 'running', 'settled', 'handed', 'dropped')),
    -- The sub-agent's turn, the tool call, or the name of the event.
    subject text,
    due_at timestamptz,
    -- Whether an event may have come for it.
    nudged boolean NOT NULL DEFAULT false,
    value text,
    raises text,
    -- Whether a retry makes the call again.
    failed boolean NOT NULL DEFAULT false,
    reused boolean NOT NULL DEFAULT false,
    position integer,
    -- The script's clock from the moment that it was handed this result.
    clock timestamptz,
    created_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (script, number),
    UNIQUE (script, key)
);
CREATE INDEX ON script_calls (script, state, function, number);
CREATE INDEX ON script_calls (subject) WHERE state = 'running';
CREATE INDEX ON script_calls (script, created_at) WHERE function = 'notify';

-- Events, for scripts that wait.
CREATE TABLE signals (
    id bigserial PRIMARY KEY,
    owner text NOT NULL,
    key text NOT NULL,
    name text NOT NULL,
    value text NOT NULL,
    -- Set if it is for one workflow alone.
    workflow text REFERENCES sessions ON DELETE CASCADE,
    taken_by text[] NOT NULL DEFAULT '{}',
    created_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    UNIQUE (owner, key)
);
CREATE INDEX ON signals (owner, name, id);
CREATE INDEX ON signals (workflow) WHERE workflow IS NOT NULL;

-- From its first wait for a name, a workflow gets every event of that name, also those that another has taken.
CREATE TABLE signal_subscriptions (
    workflow text NOT NULL REFERENCES sessions ON DELETE CASCADE,
    name text NOT NULL,
    since timestamptz NOT NULL DEFAULT clock_timestamp(),
    PRIMARY KEY (workflow, name)
);
CREATE INDEX ON signal_subscriptions (name);
