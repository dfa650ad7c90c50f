ALTER TABLE usage
    ADD step integer,
    ADD finished_at timestamptz,
    -- What a step's request was made of: ids and digests, from which it can be made again.
    ADD request jsonb,
    -- Of the body as it was sent.
    ADD request_digest text;

-- What came before a session's messages in earlier requests.
CREATE TABLE past_prompts (
    session_id text NOT NULL REFERENCES sessions ON DELETE CASCADE,
    system_prompt text NOT NULL,
    tools json NOT NULL,
    digest text NOT NULL,
    replaced_at timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX ON past_prompts (session_id);

CREATE FUNCTION keep_past_prompt() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO past_prompts (session_id, system_prompt, tools, digest)
    VALUES (OLD.id, OLD.system_prompt, OLD.tools, OLD.digest);
    RETURN NULL;
END $$;
CREATE TRIGGER keep_past_prompt AFTER UPDATE OF system_prompt, tools, digest ON sessions FOR EACH ROW
WHEN (OLD.system_prompt <> '' AND (OLD.system_prompt, OLD.tools::text, OLD.digest)
    IS DISTINCT FROM (NEW.system_prompt, NEW.tools::text, NEW.digest))
EXECUTE FUNCTION keep_past_prompt();

-- After one large fan-out, Postgres would expect every turn to have thousands of children, and scan the table for them.
ALTER TABLE turns
    ALTER parent_id SET (n_distinct = -0.5),
    ALTER root_id SET (n_distinct = -0.5),
    ALTER account SET (n_distinct = -0.5);
