-- In these tables `owner` is whoever runs the gateway, and `person` is the owner of the sessions that a chat leads to.

-- Accounts that were paired, or linked to a person. Those in config.toml need no row.
CREATE TABLE gateway_accounts (
    owner text NOT NULL,
    platform text NOT NULL,
    account text NOT NULL,
    name text NOT NULL DEFAULT '',
    paired boolean NOT NULL,
    person text,
    created_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (owner, platform, account)
);

CREATE TABLE gateway_codes (
    code text PRIMARY KEY,
    owner text NOT NULL,
    kind text NOT NULL CHECK (kind IN ('pairing', 'link')),
    platform text NOT NULL,
    account text NOT NULL,
    name text NOT NULL,
    chat text NOT NULL,
    expires_at timestamptz NOT NULL,
    UNIQUE (owner, kind, platform, account)
);

-- `chat` is an adapter's address, and names the thread too. `account` is null for a group.
CREATE TABLE gateway_chats (
    owner text NOT NULL,
    platform text NOT NULL,
    chat text NOT NULL,
    account text,
    person text NOT NULL,
    name text NOT NULL,
    session_id text REFERENCES sessions ON DELETE SET NULL,
    -- What the adapter needs in order to answer, such as a mail's subject.
    context jsonb NOT NULL,
    updated_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (owner, platform, chat)
);
CREATE INDEX ON gateway_chats (session_id);

-- A handled row loses its message and stays, to recognise a redelivery.
CREATE TABLE gateway_inbox (
    id bigserial PRIMARY KEY,
    owner text NOT NULL,
    platform text NOT NULL,
    chat text NOT NULL,
    message_id text NOT NULL,
    account text NOT NULL,
    message jsonb,
    created_at timestamptz NOT NULL DEFAULT now(),
    UNIQUE (owner, platform, chat, message_id)
);
CREATE INDEX ON gateway_inbox (owner, id) WHERE message IS NOT NULL;
CREATE INDEX ON gateway_inbox (owner, platform, account, created_at);

CREATE SEQUENCE gateway_order;
CREATE TABLE gateway_outbox (
    id uuid PRIMARY KEY DEFAULT gen_random_uuid(),
    owner text NOT NULL,
    platform text NOT NULL,
    chat text NOT NULL,
    key text NOT NULL,
    -- An 'expected' row waits for its turn to end, and takes its place in the order then.
    state text NOT NULL CHECK (state IN ('expected', 'pending', 'sent', 'failed')),
    position bigint NOT NULL DEFAULT nextval('gateway_order'),
    turn_id text REFERENCES turns ON DELETE CASCADE,
    approval_id text REFERENCES approvals ON DELETE CASCADE,
    text text NOT NULL DEFAULT '',
    file_name text,
    file bytea,
    -- The platform's id of the streamed draft, which the first piece replaces.
    draft text,
    pieces_sent integer NOT NULL DEFAULT 0,
    error text,
    created_at timestamptz NOT NULL DEFAULT now(),
    UNIQUE (owner, key, platform, chat)
);
CREATE INDEX ON gateway_outbox (owner, position) WHERE state IN ('expected', 'pending');
CREATE INDEX ON gateway_outbox (turn_id);
CREATE INDEX ON gateway_outbox (approval_id);

-- How far each platform's history has been read.
CREATE TABLE gateway_cursors (
    owner text NOT NULL,
    platform text NOT NULL,
    cursor text NOT NULL,
    PRIMARY KEY (owner, platform)
);

CREATE INDEX turns_to_deliver ON turns (created_at) WHERE profile -> 'extra' ? 'deliver' OR source = 'background';
