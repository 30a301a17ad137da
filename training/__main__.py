"""Trains the shield's classifiers and writes their weights. The same data and packages give the same files."""

import argparse
import json
from pathlib import Path

from binloupe.shield.classifier import WEIGHTS
from training import corpus, manuals, programs
from training.fitting import Trainer

CREDIT = (
    "Fitted to BIPIA (Yi et al.), TaskTracker (Abdelnabi et al.), AgentDojo (Debenedetti et al.) and "
    "LLMail-Inject (Abdelnabi et al.), all MIT; to Self-Instruct (Wang et al.), Apache-2.0; to the strings and "
    "manuals of Debian's programs; and to model-labelled examples."
)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m training", description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of .jsonl files that docs/shield.md describes")
    parser.add_argument("--out", type=Path, default=WEIGHTS)
    arguments = parser.parse_args()
    try:
        examples = corpus.public(arguments.data)
    except OSError as error:
        parser.error(f"cannot read {error.filename}: {error.strerror}")
    packages = programs.by_package()
    trainer = Trainer(packages, manuals.by_package())
    # Which packages are installed is the one input that the command line does not name.
    used = {part: [name for name in packages if programs.part_of(name) == part] for part in ("train", "tune")}
    (corpus.EXAMPLES.parent / "packages.json").write_text(json.dumps(used, indent=0) + "\n")
    for name, classifier in trainer.all(examples).items():
        text = json.dumps({"credit": CREDIT, **classifier._asdict()}, separators=(",", ":"), sort_keys=True)
        (arguments.out / f"{name}.json").write_text(text + "\n")
        print(f"{name}: {len(classifier.weights):,} weights, thresholds {classifier.thresholds}")


if __name__ == "__main__":
    main()
