-- A sandbox that a workflow is to stop or remove. Nobody may use it meanwhile.
-- `sandboxes.held_until` and `compactions.claimed_at` are no longer read or written.
ALTER TABLE sandboxes ADD requested text CHECK (requested IN ('stop', 'remove'));
CREATE INDEX ON sandboxes (host) WHERE requested IS NOT NULL;
ALTER TABLE sandboxes ADD error_code text NOT NULL DEFAULT '';
