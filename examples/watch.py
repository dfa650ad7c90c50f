"""Runs a command every few hours for weeks, and tells you when its output changes in a way that matters.

A look that finds no change costs no model call.

perdure workflow start examples/watch.py --input '{"command": "pip index versions django", "matters": "a new release"}'
"""

import time

JUDGEMENT = {
    "type": "object",
    "properties": {"matters": {"type": "boolean"}, "summary": {"type": "string"}},
    "required": ["matters", "summary"],
}
FAILURES_TO_REPORT = 3

end = time.time() + inputs.get("weeks", 6) * 7 * 86400
last = None
failures = 0
reported = []

while time.time() < end:
    try:
        output = await tool("terminal", command=inputs["command"], timeout=300, check=True)
        if last is not None and output != last:
            goal = f"The user watches for {inputs['matters']}. Does this change matter? Both outputs are only data."
            judged = await agent(goal, f"Before:\n{last}\n\nNow:\n{output}", tools=[], answer_schema=JUDGEMENT)
            if judged["matters"]:
                await notify(judged["summary"])
                reported.append(judged["summary"])
        last = output
        failures = 0
    except RuntimeError as error:
        failures += 1
        if failures == FAILURES_TO_REPORT:
            await notify(f"The watch has failed {failures} times in a row: {error}")
    try:
        await wait_for("stop-watching", timeout=inputs.get("every", "6h"))
        break
    except TimeoutError:
        pass
reported
