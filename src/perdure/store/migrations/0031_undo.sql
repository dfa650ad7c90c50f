-- `after` is NULL for a deletion. A move has neither side, only the path that it came from.
ALTER TABLE edits
    ALTER after DROP NOT NULL,
    ADD moved_from text,
    ADD mode text,
    ADD undone boolean NOT NULL DEFAULT false;
