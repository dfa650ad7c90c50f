ALTER TABLE turns
    -- Until then the turn waits for room on a worker.
    ADD admitted_at timestamptz,
    -- A member of a fan-out whose workflow waits to be woken once the turn is admitted.
    ADD parked boolean NOT NULL DEFAULT false,
    -- The workflow run that holds the epoch.
    ADD run text NOT NULL DEFAULT '',
    -- How often a worker has died while at work on the turn, since its last stored step.
    ADD crashes integer NOT NULL DEFAULT 0;
UPDATE turns SET admitted_at = coalesce(started_at, now()) WHERE finished_at IS NULL AND status <> 'queued';
CREATE INDEX ON turns (owner) WHERE finished_at IS NULL AND admitted_at IS NULL AND (parked OR fanout IS NULL);
CREATE INDEX ON turns (owner) WHERE finished_at IS NULL AND admitted_at IS NOT NULL AND status <> 'waiting';
