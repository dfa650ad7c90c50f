"""Has a sub-agent review each repository in a folder, and a second one try to refute every finding.

perdure workflow start examples/review_repositories.py --budget 20 --input '{"look_for": "SQL built from strings"}'
"""

import asyncio

FINDINGS = {
    "type": "array",
    "items": {
        "type": "object",
        "properties": {"place": {"type": "string"}, "problem": {"type": "string"}},
        "required": ["place", "problem"],
    },
}
VERDICT = {"type": "object", "properties": {"holds": {"type": "boolean"}}, "required": ["holds"]}
READING = ["read_file", "search_files", "list_tree", "git_log", "git_blame"]

look_for = inputs.get("look_for", "bugs that users would notice")


async def holds(repository, finding):
    goal = f"In {repository}, try to refute this finding by reading the code. {finding['place']}: {finding['problem']}"
    verdict = await agent(goal, tools=READING, answer_schema=VERDICT)
    return verdict["holds"]


async def review(repository):
    try:
        goal = f"Review the repository {repository} for {look_for}. Give each finding's place as FILE:LINE."
        findings = await agent(goal, tools=READING, answer_schema=FINDINGS)
        verdicts = await asyncio.gather(*[holds(repository, finding) for finding in findings])
    except RuntimeError as error:  # `workflow retry` tries these again, and pays for no other twice
        return [f"Not reviewed: {error}"]
    return [f"{each['place']}: {each['problem']}" for each, is_true in zip(findings, verdicts) if is_true]


listing = await tool("terminal", command='for git in */.git; do [ ! -e "$git" ] || echo "${git%/.git}"; done')
repositories = listing.splitlines()
reviews = dict(zip(repositories, await asyncio.gather(*[review(each) for each in repositories])))

report = [f"# Review for {look_for}"]
for repository, lines in reviews.items():
    if lines:
        report += ["", f"## {repository}", *[f"- {line}" for line in lines]]
await tool("write_file", path="REVIEW.md", content="\n".join(report) + "\n")
f"Reviewed {len(repositories)} repositories. REVIEW.md has notes on {sum(map(bool, reviews.values()))} of them."
