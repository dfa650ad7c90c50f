-- One row. Its id names the task queue, so installations can share a Temporal namespace.
CREATE TABLE installation (id text PRIMARY KEY);
INSERT INTO installation VALUES (substr(md5(random()::text), 1, 8));

CREATE TABLE sessions (
    id text PRIMARY KEY,
    owner text NOT NULL,
    kind text NOT NULL DEFAULT 'chat',
    source text NOT NULL DEFAULT '',
    title text NOT NULL DEFAULT '',
    summary text NOT NULL DEFAULT '',
    parent_id text REFERENCES sessions ON DELETE SET NULL,
    root_id text NOT NULL,
    directory text NOT NULL DEFAULT '',
    host text NOT NULL DEFAULT '',
    backend text NOT NULL DEFAULT '',
    model text NOT NULL DEFAULT '',
    -- Sub-agents share their parent's sandbox unless they ask for their own.
    sandbox text NOT NULL,
    -- Frozen for the provider's prefix cache. json, unlike jsonb, keeps the order of keys.
    system_prompt text NOT NULL DEFAULT '',
    tools json NOT NULL DEFAULT '[]',
    prompt_key text NOT NULL DEFAULT '',
    todo jsonb NOT NULL DEFAULT '[]',
    -- The model sees `digest` in place of the messages up to `compacted_through`, which stay stored.
    digest text NOT NULL DEFAULT '',
    compacted_through bigint NOT NULL DEFAULT 0,
    -- Raised whenever the transcript changes other than by growing.
    revision integer NOT NULL DEFAULT 0,
    context_tokens integer NOT NULL DEFAULT 0,
    -- The context size that the provider's refusal revealed, if smaller than the setting.
    learned_window jsonb NOT NULL DEFAULT '{}',
    turn_count integer NOT NULL DEFAULT 0,
    created_at timestamptz NOT NULL DEFAULT now(),
    updated_at timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX ON sessions (owner, kind, updated_at DESC);
CREATE INDEX ON sessions (parent_id);

-- Queued turns are the inbox.
CREATE TABLE turns (
    id text PRIMARY KEY,
    owner text NOT NULL,
    session_id text NOT NULL REFERENCES sessions ON DELETE CASCADE,
    number integer NOT NULL,
    kind text NOT NULL,
    source text NOT NULL,
    key text,
    mode text NOT NULL,
    text text NOT NULL,
    images jsonb NOT NULL,
    profile jsonb NOT NULL,
    settings jsonb NOT NULL,
    environment jsonb NOT NULL,
    backend text NOT NULL,
    context jsonb NOT NULL DEFAULT '{}',
    parent_id text REFERENCES turns ON DELETE SET NULL,
    root_id text NOT NULL,
    depth integer NOT NULL DEFAULT 0,
    -- Set when a fan-out runs this turn, and not its session's conversation.
    fanout text,
    merged_into text,
    status text NOT NULL DEFAULT 'queued'
        CHECK (status IN ('queued', 'running', 'waiting', 'completed', 'failed', 'cancelled')),
    epoch integer NOT NULL DEFAULT 0,
    stopping boolean NOT NULL DEFAULT false,
    reply text,
    error text,
    steps integer NOT NULL DEFAULT 0,
    -- Since the last stored step.
    restarts integer NOT NULL DEFAULT 0,
    overflows integer NOT NULL DEFAULT 0,
    repetition jsonb NOT NULL DEFAULT '{}',
    prompt_tokens bigint NOT NULL DEFAULT 0,
    completion_tokens bigint NOT NULL DEFAULT 0,
    cached_tokens bigint NOT NULL DEFAULT 0,
    cost double precision,
    created_at timestamptz NOT NULL DEFAULT now(),
    started_at timestamptz,
    finished_at timestamptz,
    UNIQUE (session_id, number),
    UNIQUE (owner, key)
);
CREATE INDEX ON turns (session_id, number) WHERE finished_at IS NULL;
CREATE INDEX ON turns (parent_id);
CREATE INDEX ON turns (root_id);
CREATE INDEX ON turns (fanout) WHERE fanout IS NOT NULL;

CREATE TABLE messages (
    id bigserial PRIMARY KEY,
    owner text NOT NULL,
    session_id text NOT NULL REFERENCES sessions ON DELETE CASCADE,
    turn_id text REFERENCES turns ON DELETE CASCADE,
    step integer NOT NULL DEFAULT 0,
    position integer NOT NULL DEFAULT 0,
    role text NOT NULL CHECK (role IN ('system', 'user', 'assistant', 'tool')),
    name text,
    content text NOT NULL,
    -- What Perdure recalled or observed for the model. It is sent with the message, but nobody said it.
    note text NOT NULL DEFAULT '',
    images jsonb NOT NULL DEFAULT '[]',
    tool_calls jsonb NOT NULL DEFAULT '[]',
    tool_call_id text,
    -- Reasoning and unknown fields, which go back only to `provider`.
    extra jsonb NOT NULL DEFAULT '{}',
    provider text,
    hidden boolean NOT NULL DEFAULT false,
    external_id text,
    created_at timestamptz NOT NULL DEFAULT now(),
    UNIQUE (turn_id, step, role, position)
);
CREATE INDEX ON messages (session_id, id);

CREATE TABLE tool_calls (
    id text PRIMARY KEY,
    owner text NOT NULL,
    session_id text NOT NULL REFERENCES sessions ON DELETE CASCADE,
    turn_id text NOT NULL REFERENCES turns ON DELETE CASCADE,
    step integer NOT NULL,
    position integer NOT NULL,
    -- Set for a call that another tool made. Its result goes to that tool, not into the transcript.
    parent_id text REFERENCES tool_calls ON DELETE CASCADE,
    wire_id text NOT NULL,
    name text NOT NULL,
    arguments jsonb NOT NULL,
    problem text,
    summary text NOT NULL,
    -- The ledger: what the tool noted down before it acted.
    notes jsonb NOT NULL DEFAULT '{}',
    ok boolean,
    output text,
    details jsonb NOT NULL DEFAULT '{}',
    created_at timestamptz NOT NULL DEFAULT now(),
    finished_at timestamptz
);
CREATE INDEX ON tool_calls (turn_id, step, position);
CREATE INDEX ON tool_calls (turn_id) WHERE ok IS NULL;
CREATE INDEX ON tool_calls (session_id);
CREATE INDEX ON tool_calls (parent_id) WHERE parent_id IS NOT NULL;

CREATE TABLE approvals (
    id text PRIMARY KEY,
    owner text NOT NULL,
    session_id text NOT NULL REFERENCES sessions ON DELETE CASCADE,
    turn_id text NOT NULL REFERENCES turns ON DELETE CASCADE,
    call_id text NOT NULL REFERENCES tool_calls ON DELETE CASCADE,
    kind text NOT NULL CHECK (kind IN ('approval', 'question')),
    subject text NOT NULL,
    reason text NOT NULL,
    choices jsonb NOT NULL,
    state text NOT NULL DEFAULT 'pending' CHECK (state IN ('pending', 'approved', 'denied', 'expired')),
    answer text NOT NULL DEFAULT '',
    -- Whether the turn has read the decision.
    seen boolean NOT NULL DEFAULT false,
    created_at timestamptz NOT NULL DEFAULT now(),
    expires_at timestamptz NOT NULL
);
CREATE UNIQUE INDEX ON approvals (call_id, md5(subject));
CREATE INDEX ON approvals (turn_id);
CREATE INDEX ON approvals (owner) WHERE state = 'pending';

-- Written before a launch. A retry that finds another `instance` launches nothing.
CREATE TABLE commands (
    id text PRIMARY KEY,
    owner text NOT NULL,
    session_id text NOT NULL REFERENCES sessions ON DELETE CASCADE,
    turn_id text NOT NULL REFERENCES turns ON DELETE CASCADE,
    instance text NOT NULL,
    command text NOT NULL,
    background boolean NOT NULL,
    state text NOT NULL DEFAULT 'running',
    exit_code integer,
    created_at timestamptz NOT NULL DEFAULT now(),
    finished_at timestamptz
);
CREATE INDEX ON commands (session_id);
CREATE INDEX ON commands (turn_id);
CREATE INDEX ON commands (turn_id) WHERE finished_at IS NULL;

-- Each file as it was before the agent changed it, and after.
CREATE TABLE edits (
    id bigserial PRIMARY KEY,
    owner text NOT NULL,
    session_id text NOT NULL REFERENCES sessions ON DELETE CASCADE,
    call_id text NOT NULL REFERENCES tool_calls ON DELETE CASCADE,
    path text NOT NULL,
    before bytea,
    after bytea NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now(),
    UNIQUE (call_id, path)
);
CREATE INDEX ON edits (session_id);

CREATE TABLE usage (
    id bigserial PRIMARY KEY,
    owner text NOT NULL,
    turn_id text REFERENCES turns ON DELETE SET NULL,
    purpose text NOT NULL,
    model text NOT NULL,
    prompt_tokens integer NOT NULL,
    completion_tokens integer NOT NULL,
    cached_tokens integer NOT NULL,
    cost double precision,
    created_at timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX ON usage (owner, created_at);
CREATE INDEX ON usage (turn_id);

CREATE TABLE events (
    id bigserial PRIMARY KEY,
    owner text NOT NULL,
    turn_id text NOT NULL REFERENCES turns ON DELETE CASCADE,
    kind text NOT NULL,
    data jsonb NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX ON events (turn_id, id);

-- The lock makes one turn's events commit in the order of their ids, so a reader that resumes skips none.
-- An event that fits travels in its NOTIFY, with the id of the one before it, which spares followers a query.
CREATE FUNCTION emit(for_turn text, kind text, data jsonb) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    news text;
BEGIN
    PERFORM pg_advisory_xact_lock(1, hashtext(for_turn));
    INSERT INTO events (owner, turn_id, kind, data) SELECT t.owner, t.id, emit.kind, emit.data
    FROM turns t WHERE t.id = for_turn
    RETURNING jsonb_build_object('id', id, 'kind', emit.kind, 'data', emit.data,
        'after', (SELECT e.id FROM events e WHERE e.turn_id = for_turn ORDER BY e.id DESC LIMIT 1))
    INTO news;
    news := CASE WHEN octet_length(news) < 7000 THEN news ELSE '' END;
    PERFORM pg_notify('perdure', 'turn:' || for_turn || E'\n' || news);
END $$;
