-- What is left of a forgotten fact, so that it is not learned again: salted hashes of its words, and no text.
CREATE TABLE forgotten_facts (
    id bigserial PRIMARY KEY,
    owner text NOT NULL,
    salt text NOT NULL,
    -- Of the fact's own words, and of those in the user's clauses that it rested on.
    fact_terms text[] NOT NULL,
    source_terms text[] NOT NULL,
    -- Only a message after this one can bring the fact back.
    last_message bigint NOT NULL
);
CREATE INDEX ON forgotten_facts (owner);

-- Reviews that may hold a forgotten fact. Each is deleted once it has ended.
CREATE TABLE reviews_to_erase (session_id text PRIMARY KEY REFERENCES sessions ON DELETE CASCADE);
