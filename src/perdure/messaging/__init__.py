"""The rules behind the chat platforms: who is let in, the inbox and the outbox."""
