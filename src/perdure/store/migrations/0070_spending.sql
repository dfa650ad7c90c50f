-- A call has a row before it is sent, with an estimate that stands if no figures ever come back.
-- While it is open, `reserved` is the most that it is expected to cost.
-- A turn's tokens and cost are summed from here. Those columns of `turns` are no longer written.
ALTER TABLE usage
    ADD state text NOT NULL DEFAULT 'reported' CHECK (state IN ('open', 'reported', 'estimated')),
    ADD cache_write_tokens integer NOT NULL DEFAULT 0,
    ADD reserved double precision;
CREATE INDEX ON usage (created_at);
CREATE INDEX ON usage (turn_id) WHERE state = 'open';

ALTER TABLE turns
    -- The turn whose budget this one spends, if that is not its root: a review's, or a background report's.
    ADD account text,
    -- The approval for more money that it waits on. All the turns of one account share one.
    ADD awaits text,
    -- A turn that has ended keeps the figures that it was reported with, which left out its sub-agents.
    ADD reports_own_usage boolean NOT NULL DEFAULT false;
UPDATE turns SET reports_own_usage = true WHERE finished_at IS NOT NULL AND id IN (SELECT parent_id FROM turns);
CREATE INDEX ON turns (account) WHERE account IS NOT NULL;
CREATE INDEX ON turns (awaits) WHERE awaits IS NOT NULL;

-- An approval for money belongs to no tool call, and never expires.
ALTER TABLE approvals
    DROP CONSTRAINT approvals_kind_check,
    ADD CHECK (kind IN ('approval', 'question', 'budget')),
    ALTER call_id DROP NOT NULL,
    ALTER expires_at DROP NOT NULL,
    ADD scope text,
    ADD amount double precision;

-- What was allowed beyond a cap. `scope` is turn:ID, day:DATE:CAP or month:YEAR-MONTH:CAP.
CREATE TABLE budget_grants (
    scope text PRIMARY KEY,
    amount double precision NOT NULL
);

ALTER TABLE jobs ADD budget double precision;

-- For each model, what its server has refused in this session.
ALTER TABLE sessions ADD refusals jsonb NOT NULL DEFAULT '{}';

-- These prefixes now name providers too. What was chosen before was a name on the provider of the time.
UPDATE sessions s SET model = (t.settings #>> '{model,provider}') || '/' || s.model
FROM turns t
WHERE t.session_id = s.id AND t.number = s.turn_count AND s.model ~ '^(anthropic|deepseek|gemini)(/|$)'
    AND t.settings #>> '{model,provider}' <> '';
UPDATE jobs j SET model = latest.provider || '/' || j.model
FROM (
    SELECT settings #>> '{model,provider}' AS provider FROM turns t JOIN sessions s ON s.id = t.session_id
    WHERE settings #>> '{model,provider}' <> '' ORDER BY s.model = '' DESC, t.created_at DESC LIMIT 1
) latest
WHERE j.model ~ '^(anthropic|deepseek|gemini)(/|$)';
