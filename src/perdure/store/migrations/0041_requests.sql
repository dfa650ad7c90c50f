-- Requests that came with an Idempotency-Key, for routes that do not look after keys themselves.
CREATE TABLE keyed_requests (
    owner text NOT NULL,
    key text NOT NULL,
    fingerprint text NOT NULL,
    -- Null while the request is under way, and for good if its worker died.
    answer bytea,
    created_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (owner, key)
);
