"""Every slash command. A new one is a line here."""

from perdure.slash import command, listings, prompts, sessions, turns

COMMANDS = [
    command.show_help,
    listings.tools,
    listings.skills,
    listings.memory,
    listings.search,
    listings.agents,
    listings.cron,
    listings.usage,
    prompts.prompts,
    prompts.prompt,
    sessions.new,
    sessions.sessions,
    sessions.resume,
    sessions.title,
    sessions.undo,
    sessions.retry,
    sessions.branch,
    sessions.compress,
    turns.steer,
    turns.queue,
    turns.stop,
    turns.model,
    turns.backend,
]
