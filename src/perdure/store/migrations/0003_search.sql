-- One row a message. Perdure's own analyser makes the terms, since Postgres's parser does not split CJK or identifiers.
CREATE TABLE search_documents (
    message_id bigint PRIMARY KEY REFERENCES messages ON DELETE CASCADE,
    owner text NOT NULL,
    session_id text NOT NULL,
    -- Counts the session's indexed messages, so that neighbours are found by arithmetic.
    position integer NOT NULL,
    role text NOT NULL,
    created_at timestamptz NOT NULL,
    length integer NOT NULL,
    terms tsvector NOT NULL
);
CREATE INDEX ON search_documents USING gin (terms) WITH (gin_pending_list_limit = 256);
CREATE INDEX ON search_documents (owner, message_id);
CREATE INDEX ON search_documents (session_id, position);

-- In how many of an owner's messages each term stands. The term '*' stands in all of them.
CREATE TABLE search_terms (
    owner text NOT NULL,
    term text COLLATE "C" NOT NULL,
    documents integer NOT NULL,
    PRIMARY KEY (owner, term)
) WITH (fillfactor = 70);

CREATE FUNCTION count_terms() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO search_terms AS known
    SELECT owner, term, count(*) * TG_ARGV[0]::integer FROM changed, unnest(tsvector_to_array(terms)) term
    GROUP BY 1, 2 ORDER BY 1, 2
    ON CONFLICT (owner, term) DO UPDATE SET documents = known.documents + excluded.documents;
    IF TG_OP = 'DELETE' THEN
        DELETE FROM search_terms WHERE documents <= 0
            AND (owner, term) IN (SELECT owner, unnest(tsvector_to_array(terms)) FROM changed);
    END IF;
    RETURN NULL;
END $$;
CREATE TRIGGER added AFTER INSERT ON search_documents REFERENCING NEW TABLE AS changed
    FOR EACH STATEMENT EXECUTE FUNCTION count_terms('1');
CREATE TRIGGER removed AFTER DELETE ON search_documents REFERENCING OLD TABLE AS changed
    FOR EACH STATEMENT EXECUTE FUNCTION count_terms('-1');

-- Messages are indexed outside their turn. A search first works off what waits here, so it misses nothing.
CREATE TABLE search_backlog (owner text NOT NULL, message_id bigint NOT NULL, PRIMARY KEY (owner, message_id));

CREATE FUNCTION queue_for_search() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO search_backlog VALUES (NEW.owner, NEW.id) ON CONFLICT DO NOTHING;
    RETURN NULL;
END $$;
CREATE TRIGGER searchable AFTER INSERT OR UPDATE OF content, tool_calls ON messages
    FOR EACH ROW EXECUTE FUNCTION queue_for_search();
INSERT INTO search_backlog SELECT owner, id FROM messages;

CREATE UNIQUE INDEX ON messages (session_id, external_id) WHERE external_id IS NOT NULL AND turn_id IS NULL;

-- How many turns a session had when its title and summary were written.
CREATE TABLE session_summaries (
    session_id text PRIMARY KEY REFERENCES sessions ON DELETE CASCADE,
    owner text NOT NULL,
    turn_count integer NOT NULL
);
