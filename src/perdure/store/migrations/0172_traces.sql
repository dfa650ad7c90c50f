-- Ended turns whose spans have yet to reach the OpenTelemetry collector.
CREATE TABLE unsent_traces (
    turn_id text PRIMARY KEY REFERENCES turns ON DELETE CASCADE,
    due_at timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX ON unsent_traces (due_at);
