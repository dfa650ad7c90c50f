"""Recall@10: python -m benchmarks.recall FOLDER [--words]

FOLDER holds NAME.messages.jsonl and NAME.questions.jsonl. With --words, the embedding model is left out.
A question is {question, evidence: [message ids]}. Each conversation is imported for an owner of its own.
"""

import json
import sys
from pathlib import Path
from statistics import mean

from benchmarks.rig import scratch_agent
from tests.support.embeddings import real_model


def main(folder: Path, with_meaning: bool) -> None:
    every: list[float] = []
    with scratch_agent() as agent:
        if with_meaning:
            agent.configure(embeddings=real_model())
        for messages in sorted(folder.resolve().glob("*.messages.jsonl")):
            name = messages.name.partition(".")[0]
            questions = [
                json.loads(line) for line in messages.with_name(f"{name}.questions.jsonl").read_text().splitlines()
            ]
            (agent.workspace / "queries").write_text("\n".join(each["question"] for each in questions))
            agent.owner = name
            agent.cli("sessions", "import", messages)
            results = agent.json("search", "--queries", "queries", "--limit", 10)
            shares = [
                len({hit["external_id"] for hit in hits} & set(each["evidence"])) / len(set(each["evidence"]))
                for each, hits in zip(questions, results, strict=True)
            ]
            print(f"{name}: {mean(shares):.3f} over {len(shares)} questions")
            every += shares
    print(f"recall@10: {mean(every):.3f} over {len(every)} questions")


if __name__ == "__main__":
    main(Path(sys.argv[1]), with_meaning="--words" not in sys.argv)
