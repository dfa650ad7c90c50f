-- An owner's facts, skills and messages, as one embedding model sees them.
CREATE TABLE vector_indexes (
    id bigserial PRIMARY KEY,
    owner text NOT NULL,
    model text NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now(),
    used_at timestamptz NOT NULL DEFAULT now(),
    -- Whether it was filled a second time, for the rows whose transactions were open when it was made.
    settled boolean NOT NULL DEFAULT false,
    UNIQUE (owner, model)
);

-- A row is of a fact, of a message, or of one phrase of a skill. Until it has a vector, it waits for the indexer.
CREATE TABLE vectors (
    id bigserial PRIMARY KEY,
    index_id bigint NOT NULL REFERENCES vector_indexes ON DELETE CASCADE,
    kind text NOT NULL CHECK (kind IN ('fact', 'skill', 'message')),
    fact_id bigint REFERENCES facts ON DELETE CASCADE,
    message_id bigint REFERENCES search_documents ON DELETE CASCADE,
    skill_id bigint,
    version integer,
    -- 0 is the skill's name and description, and n its nth trigger from the end.
    phrase integer,
    is_english boolean,
    -- A bit for each dimension. Counting the bits that differ finds candidates, and needs no extension.
    signs bit varying,
    vector bytea,
    FOREIGN KEY (skill_id, version) REFERENCES skill_versions ON DELETE CASCADE
);
CREATE UNIQUE INDEX ON vectors (fact_id, index_id) WHERE fact_id IS NOT NULL;
CREATE UNIQUE INDEX ON vectors (message_id, index_id) WHERE message_id IS NOT NULL;
CREATE UNIQUE INDEX ON vectors (skill_id, version, phrase, index_id) WHERE skill_id IS NOT NULL;
CREATE INDEX ON vectors (index_id, kind, id) WHERE signs IS NULL;
CREATE INDEX ON vectors (index_id, kind, message_id) INCLUDE (is_english, signs) WHERE signs IS NOT NULL;
-- The scan of signs reads only its index where pages are marked all-visible.
ALTER TABLE vectors SET (autovacuum_vacuum_scale_factor = 0.02, autovacuum_vacuum_insert_scale_factor = 0.02);

-- A version's `phrases` are its name, its description and its triggers.
CREATE FUNCTION phrases_to_embed(phrases jsonb) RETURNS SETOF integer LANGUAGE sql IMMUTABLE AS $$
    SELECT generate_series(0, least(20, greatest(0, jsonb_array_length(phrases) - 2)))
$$;

CREATE FUNCTION queue_facts_for_vectors() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO vectors (index_id, kind, fact_id)
    SELECT i.id, 'fact', added.id FROM added JOIN vector_indexes i USING (owner);
    RETURN NULL;
END $$;
CREATE TRIGGER embeddable AFTER INSERT ON facts REFERENCING NEW TABLE AS added
    FOR EACH STATEMENT EXECUTE FUNCTION queue_facts_for_vectors();

CREATE FUNCTION queue_skills_for_vectors() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO vectors (index_id, kind, skill_id, version, phrase)
    SELECT i.id, 'skill', skill_id, version, phrases_to_embed(phrases) FROM added JOIN vector_indexes i USING (owner);
    RETURN NULL;
END $$;
CREATE TRIGGER embeddable AFTER INSERT ON skill_versions REFERENCING NEW TABLE AS added
    FOR EACH STATEMENT EXECUTE FUNCTION queue_skills_for_vectors();

CREATE FUNCTION queue_messages_for_vectors() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO vectors (index_id, kind, message_id)
    SELECT i.id, 'message', message_id FROM added JOIN vector_indexes i USING (owner)
    WHERE role IN ('user', 'assistant') ORDER BY message_id;
    RETURN NULL;
END $$;
CREATE TRIGGER embeddable AFTER INSERT ON search_documents REFERENCING NEW TABLE AS added
    FOR EACH STATEMENT EXECUTE FUNCTION queue_messages_for_vectors();
