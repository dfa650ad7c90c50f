"""Writing another agent's home."""

import json

SKILL = "---\nname: {}\ndescription: Waters the ferns.\n---\nUse rain water.\n"


def write(root, contents):
    for name, content in contents.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(content if isinstance(content, str) else json.dumps(content))
    return root


def left_behind(skipped):
    return "\n".join(f"{each['what']}: {each['reason']}" for each in skipped)
