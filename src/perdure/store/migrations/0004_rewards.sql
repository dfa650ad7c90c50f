-- What a turn's checker said. Only code writes it, never the model.
CREATE TABLE rewards (
    turn_id text PRIMARY KEY REFERENCES turns ON DELETE CASCADE,
    owner text NOT NULL,
    reward double precision NOT NULL,
    output text NOT NULL
);
