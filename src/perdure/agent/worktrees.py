"""A sub-agent's own git worktree. It lies inside the workspace, so it works on every backend and under confinement."""

import shlex

from perdure.agent import own_commands
from perdure.core.text import clip
from perdure.store import turns
from perdure.tools import shell
from perdure.tools.context import ToolContext

_LOCATE = """branch={branch}
worktree=$PWD/.perdure/worktrees/$(printf %s "$branch" | tr / +)
"""
# A stopped sub-agent's worktree stays, with its work, and the next one on that branch goes on in it.
_OPEN = """prefix=$(git rev-parse --show-prefix) && git rev-parse --verify HEAD >/dev/null &&
mkdir -p .perdure/worktrees && echo '*' >.perdure/worktrees/.gitignore &&
for try in 1 2 3; do
    [ ! -e "$worktree/.git" ] || break
    git show-ref --verify --quiet "refs/heads/$branch" || git branch "$branch"
    git worktree add --quiet "$worktree" "$branch" || sleep "$try"
done && [ -e "$worktree/.git" ] && mkdir -p "$worktree/$prefix" && cd "$worktree/$prefix"
"""
_CLOSE = """set -e
git -C "$worktree" add --all
if ! git -C "$worktree" diff --cached --quiet; then
    git config user.email >/dev/null ||
        export GIT_AUTHOR_NAME=Perdure GIT_COMMITTER_NAME=Perdure EMAIL=perdure@localhost
    git -C "$worktree" commit --quiet --message {subject}
fi
ended_on=$(git -C "$worktree" symbolic-ref --short HEAD)
git worktree remove --force "$worktree"
echo "Its work is on the branch $ended_on. New commits: $(git rev-list --count "HEAD..$ended_on")."
"""


async def enter(ctx: ToolContext, branch: str) -> None:
    """In the session's own shell, so that the model's commands and files begin there."""
    script = _LOCATE.format(branch=shlex.quote(branch)) + _OPEN
    ended = await shell.run(ctx, script, own_commands.TIMEOUT_SECONDS)
    if ended.exit_code != 0:
        async with turns.hold(ctx.runtime.db, ctx.ref) as (tx, _):
            cause = clip(ended.result().text, 2000)
            await turns.change(tx, ctx.turn.id, error=f"A worktree needs a git repository with a commit. {cause}")


async def hand_back(ctx: ToolContext, branch: str) -> None:
    """Commit what is left, and remove the folder. If that fails the folder stays, and so does the work."""
    if (await turns.progress(ctx.runtime.db, ctx.turn.id)).reply is None:
        return
    script = _LOCATE.format(branch=shlex.quote(branch)) + _CLOSE.format(subject=shlex.quote(ctx.session.title))
    ended = await own_commands.run_apart(ctx, script)
    if ended.exit_code != 0:
        await record_failure(ctx, branch, ended)
        return

    note = f"[{ended.output.strip().splitlines()[-1]}]"
    async with turns.hold(ctx.runtime.db, ctx.ref) as (tx, progress):
        if progress.reply is not None and not ctx.turn.profile.answer_schema and not progress.reply.endswith(note):
            await turns.change(tx, ctx.turn.id, reply=f"{progress.reply}\n\n{note}")


async def record_failure(ctx: ToolContext, branch: str, ended: shell.Finished) -> None:
    """The turn fails, since whoever reads its answer would look for the work on the branch."""
    cause = clip(ended.result().text, 2000)
    error = f"Its work could not be committed to {branch}, and stays in .perdure/worktrees. {cause}"
    async with turns.hold(ctx.runtime.db, ctx.ref) as (tx, progress):
        if progress.reply is not None:
            await turns.change(tx, ctx.turn.id, reply=None, error=error)
