-- Each file as a session's model last knew it, so that it overwrites no change that it has not seen.
CREATE TABLE seen_files (
    session_id text NOT NULL REFERENCES sessions ON DELETE CASCADE,
    path text NOT NULL,
    -- The SHA-256 of its content. Empty if there was no such file.
    digest text NOT NULL,
    -- Whether the model has been told that the file has changed since.
    told boolean NOT NULL DEFAULT false
);
-- A path can be longer than an index entry.
CREATE UNIQUE INDEX ON seen_files (session_id, md5(path));
