ALTER TABLE gateway_inbox
    -- Until then a further piece may join the message. If `wants_more`, any may; otherwise only a file or a forward.
    ADD ready_at timestamptz NOT NULL DEFAULT now(),
    ADD wants_more boolean NOT NULL DEFAULT false,
    -- The row that this piece has joined.
    ADD part_of bigint,
    -- The platform's id of the message that this one edits, and a digest by which an edit that changes nothing is known.
    ADD edits text,
    ADD digest text,
    -- What the adapter needs in order to answer this very message, such as a mail's subject.
    ADD context jsonb;

-- A thread or topic of a private chat, which has a session of its own.
ALTER TABLE gateway_chats ADD is_thread boolean NOT NULL DEFAULT false;

ALTER TABLE gateway_outbox
    -- The inbox row that it answers.
    ADD answers bigint,
    -- The platform's ids of its pieces.
    ADD message_ids text[] NOT NULL DEFAULT '{}',
    ADD quiet boolean NOT NULL DEFAULT false,
    -- When the latest attempt at its first piece began. What arrived before cannot be an answer to it.
    ADD tried_at timestamptz;
UPDATE gateway_outbox SET tried_at = created_at WHERE approval_id IS NOT NULL AND state <> 'pending';

-- Two ids under which a platform has shown one account, such as a phone number and a UUID.
CREATE TABLE gateway_aliases (
    owner text NOT NULL,
    platform text NOT NULL,
    alias text NOT NULL,
    account text NOT NULL,
    PRIMARY KEY (owner, platform, alias)
);
