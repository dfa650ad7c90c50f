-- The user has asked for a background command to be killed. Its watch does that.
ALTER TABLE commands ADD stopping boolean NOT NULL DEFAULT false;
