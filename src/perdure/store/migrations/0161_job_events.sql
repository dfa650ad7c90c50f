ALTER TABLE jobs
    -- The name of the event that starts it, if no time does.
    ADD event text,
    -- In place of a prompt.
    ADD command text NOT NULL DEFAULT '',
    ADD script text NOT NULL DEFAULT '',
    ADD when_changed text NOT NULL DEFAULT '',
    ADD see_last boolean NOT NULL DEFAULT false;
CREATE INDEX ON jobs (owner, event) WHERE event IS NOT NULL;

-- What the job's `when_changed` command printed before this run: a digest of all of it, and as much as a model reads.
ALTER TABLE job_runs ADD watched_digest text, ADD watched text;

CREATE TABLE watched_files (
    owner text NOT NULL,
    path text NOT NULL,
    host text NOT NULL,
    stamp text NOT NULL,
    PRIMARY KEY (owner, path)
);
