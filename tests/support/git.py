"""Scratch repositories."""

import subprocess


def git(folder, *arguments):
    done = subprocess.run(["git", "-C", folder, *map(str, arguments)], capture_output=True, text=True, check=True)
    return done.stdout.strip()


def repository(folder):
    folder.mkdir(exist_ok=True)
    git(folder, "init", "--quiet")
    git(folder, "config", "user.name", "Test")
    git(folder, "config", "user.email", "test@localhost")
    (folder / "file").write_text("first\n")
    git(folder, "add", ".")
    git(folder, "commit", "--quiet", "--message", "Add a file")
    return folder
