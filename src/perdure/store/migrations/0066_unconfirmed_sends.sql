ALTER TABLE gateway_outbox
    -- How often the piece at hand was sent without the platform saying whether it arrived.
    ADD unconfirmed_sends integer NOT NULL DEFAULT 0,
    -- The first piece that was given up in that way. A retry starts there.
    ADD unconfirmed_piece integer;
