CREATE TABLE facts (
    id bigserial PRIMARY KEY,
    owner text NOT NULL,
    -- user: a view of the user. fact: anything else that lasts. note: a dated or longer entry.
    kind text NOT NULL CHECK (kind IN ('user', 'fact', 'note')),
    -- A directory, or '' for everywhere.
    project text NOT NULL,
    text text NOT NULL,
    topic text NOT NULL,
    -- The same for texts that differ only in case, spacing and punctuation.
    mark text NOT NULL,
    words text[] NOT NULL,
    confidence double precision NOT NULL,
    origin text NOT NULL,
    source text NOT NULL,
    state text NOT NULL DEFAULT 'inactive' CHECK (state IN ('inactive', 'active', 'superseded', 'merged', 'faded')),
    successor bigint REFERENCES facts ON DELETE CASCADE,
    created_at timestamptz NOT NULL DEFAULT now(),
    reinforced_at timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX ON facts (owner, mark);
CREATE INDEX ON facts USING gin (words);
CREATE INDEX ON facts (successor) WHERE successor IS NOT NULL;

CREATE TABLE fact_evidence (
    id bigserial PRIMARY KEY,
    owner text NOT NULL,
    fact_id bigint NOT NULL REFERENCES facts ON DELETE CASCADE,
    -- "message:ID", "call:ID", or what an importer named. One source counts once.
    source text NOT NULL,
    quote text NOT NULL,
    session_id text REFERENCES sessions ON DELETE SET NULL,
    created_at timestamptz NOT NULL DEFAULT now(),
    UNIQUE (fact_id, source)
);
CREATE INDEX ON fact_evidence (session_id);

CREATE TABLE skills (
    id bigserial PRIMARY KEY,
    owner text NOT NULL,
    name text NOT NULL,
    -- For a skill that is read in place: its .agents/skills folder, and its files' sizes and times as last read.
    place text NOT NULL DEFAULT '',
    stamp text NOT NULL DEFAULT '',
    origin text NOT NULL,
    source text NOT NULL,
    state text NOT NULL DEFAULT 'inactive' CHECK (state IN ('inactive', 'active', 'stale', 'archived', 'merged')),
    pinned boolean NOT NULL DEFAULT false,
    version integer NOT NULL DEFAULT 1,
    successor bigint REFERENCES skills ON DELETE SET NULL,
    created_at timestamptz NOT NULL DEFAULT now(),
    touched_at timestamptz NOT NULL DEFAULT now(),
    UNIQUE (owner, name, place)
);

CREATE TABLE skill_versions (
    owner text NOT NULL,
    skill_id bigint NOT NULL REFERENCES skills ON DELETE CASCADE,
    version integer NOT NULL,
    -- The version that was in use when this one was written.
    previous integer,
    description text NOT NULL,
    body text NOT NULL,
    front jsonb NOT NULL,
    -- Path to the hash of a row of skill_files.
    files jsonb NOT NULL,
    digest text NOT NULL,
    -- The lexemes of the name, the description and each trigger phrase, and all of them together.
    phrases jsonb NOT NULL,
    words text[] NOT NULL,
    author text NOT NULL,
    reason text NOT NULL,
    evidence jsonb NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (skill_id, version)
);
CREATE INDEX ON skill_versions USING gin (words);

CREATE TABLE skill_files (owner text NOT NULL, hash text NOT NULL, content bytea NOT NULL, PRIMARY KEY (owner, hash));

CREATE TABLE skill_uses (
    id bigserial PRIMARY KEY,
    owner text NOT NULL,
    skill_id bigint NOT NULL REFERENCES skills ON DELETE CASCADE,
    version integer NOT NULL,
    turn_id text REFERENCES turns ON DELETE SET NULL,
    how text NOT NULL,
    ok boolean,
    judge text CHECK (judge IN ('exit_code', 'correction', 'checker')),
    created_at timestamptz NOT NULL DEFAULT now(),
    UNIQUE (turn_id, skill_id)
);
CREATE INDEX ON skill_uses (skill_id, version);

CREATE TABLE skill_hubs (owner text NOT NULL, name text NOT NULL, url text NOT NULL, PRIMARY KEY (owner, name));

CREATE TABLE curator_runs (
    id text PRIMARY KEY,
    owner text NOT NULL,
    dry_run boolean NOT NULL,
    settings jsonb NOT NULL,
    -- What a dry run would have done.
    plan jsonb NOT NULL DEFAULT '[]',
    error text,
    created_at timestamptz NOT NULL DEFAULT now(),
    finished_at timestamptz
);
CREATE INDEX ON curator_runs (owner, created_at);
CREATE INDEX ON curator_runs (id) WHERE finished_at IS NULL;

-- Everything learned. `edits` lists {table, id, before, after}, so one piece of code applies, approves and undoes.
CREATE TABLE changes (
    id bigserial PRIMARY KEY,
    owner text NOT NULL,
    author text NOT NULL,
    action text NOT NULL,
    subject text NOT NULL,
    reason text NOT NULL,
    edits jsonb NOT NULL,
    state text NOT NULL CHECK (state IN ('pending', 'applied', 'rejected', 'undone')),
    -- Why it waits, or waited, for approval.
    held text NOT NULL,
    turn_id text REFERENCES turns ON DELETE SET NULL,
    run_id text REFERENCES curator_runs ON DELETE SET NULL,
    created_at timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX ON changes (owner, id);
CREATE INDEX ON changes (turn_id);
CREATE INDEX ON changes (run_id);
