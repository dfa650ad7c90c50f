-- What the curator's model said of two versions of skills, so that it is not asked again. The lower id is first.
CREATE TABLE skill_comparisons (
    owner text NOT NULL,
    first_id bigint NOT NULL REFERENCES skills ON DELETE CASCADE,
    first_version integer NOT NULL,
    second_id bigint NOT NULL REFERENCES skills ON DELETE CASCADE,
    second_version integer NOT NULL,
    same boolean NOT NULL,
    PRIMARY KEY (first_id, first_version, second_id, second_version)
);

-- Whether a fact has been held against those near it.
ALTER TABLE facts ADD compared boolean NOT NULL DEFAULT false;

-- Facts that the owner has added, which do not wait for the curator's next run.
CREATE TABLE facts_to_compare (
    fact_id bigint PRIMARY KEY REFERENCES facts ON DELETE CASCADE,
    owner text NOT NULL,
    queued_at timestamptz NOT NULL DEFAULT now(),
    tries integer NOT NULL DEFAULT 0
);

-- What a comparison found, until it is acted on. A dry run leaves it here for the next run.
CREATE TABLE fact_relations (
    owner text NOT NULL,
    older_id bigint NOT NULL REFERENCES facts ON DELETE CASCADE,
    newer_id bigint NOT NULL REFERENCES facts ON DELETE CASCADE,
    relation text NOT NULL CHECK (relation IN ('same', 'contradicting')),
    PRIMARY KEY (older_id, newer_id)
);
CREATE INDEX ON fact_relations (newer_id);
