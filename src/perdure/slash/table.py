"""Every slash command. A new one is a line here."""

from perdure.slash import checkpoints, command, listings, prompts, sessions, turns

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
    checkpoints.diff,
    checkpoints.rewind,
    sessions.retry,
    sessions.branch,
    sessions.compress,
    turns.steer,
    turns.queue,
    turns.goal,
    turns.stop,
    turns.model,
    turns.backend,
]
