-- Which facts a memory file held when it was written. Its last line names the row, so an edit of any copy has a base.
CREATE TABLE mirror_revisions (
    revision text PRIMARY KEY,
    facts bigint[] NOT NULL,
    written_at timestamptz NOT NULL DEFAULT now()
);

-- Salted hashes of erased facts, by which their lines are known in an old copy of a file.
CREATE TABLE mirror_erased (salt text NOT NULL, digest bytea NOT NULL);

CREATE FUNCTION mirror_digest(salt text, fact text) RETURNS bytea LANGUAGE sql IMMUTABLE
    AS $$ SELECT sha256(convert_to(salt || regexp_replace(lower(fact), '[\s.,;:!]+', '', 'g'), 'UTF8')) $$;

CREATE FUNCTION mirror_erase() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    fresh text := md5(random()::text);
BEGIN
    INSERT INTO mirror_erased VALUES (fresh, mirror_digest(fresh, OLD.text));
    PERFORM pg_notify('perdure', 'mirror');
    RETURN NULL;
END $$;

CREATE FUNCTION mirror_notify() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_notify('perdure', 'mirror');
    RETURN NULL;
END $$;

-- Only the default owner has a mirror. A row begins inactive, so an update is what brings it into view.
CREATE TRIGGER mirror_erase AFTER DELETE ON facts FOR EACH ROW WHEN (OLD.owner = 'owner')
    EXECUTE FUNCTION mirror_erase();
CREATE TRIGGER mirror_notify AFTER UPDATE ON facts FOR EACH ROW
    WHEN (NEW.owner = 'owner' AND (OLD.state, OLD.kind, OLD.project) <> (NEW.state, NEW.kind, NEW.project))
    EXECUTE FUNCTION mirror_notify();
CREATE TRIGGER mirror_notify AFTER UPDATE ON skills FOR EACH ROW
    WHEN (NEW.owner = 'owner' AND NEW.place = '' AND (OLD.state, OLD.version) <> (NEW.state, NEW.version))
    EXECUTE FUNCTION mirror_notify();
