"""Finding and removing a mark: `python benchmarks/shortcuts.py FEATURES`, of two classes with a marked training split.

For each head and seed it gives the parts that `audit` names, the first of `parts --between`, and the accuracy in each
test condition before and after those parts are removed.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np

from cbctool import api
from cbctool.options import Compute, TrainOptions


def accuracies(features: Path, model: Path) -> dict[str, float]:
    """In percent, by condition."""
    return {row["condition"]: 100 * row["accuracy"] for row in api.evaluate(features, model)["conditions"]}


def main() -> None:
    """Print a row a model, and each head's means."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("features", type=Path)
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    features = options.features
    with tempfile.TemporaryDirectory() as folder:
        model, edited = Path(folder, "model.h5"), Path(folder, "edited.h5")
        for head in ("cbc", "compnet"):
            figures = []
            for seed in range(options.seeds):
                training = TrainOptions(head=head, fresh=head == "compnet")
                api.train(features, model, options=training, compute=Compute(seed=seed))
                named = [part for row in api.audit(features, model=model) for part in row.get("parts", ())]
                first = api.parts(features, model, between=api.info(model)["classes"])[0]
                if named:
                    api.edit(features, model, edited, remove=named)
                before, after = accuracies(features, model), accuracies(features, edited if named else model)
                figures.append([list(before.values()), list(after.values())])
                print(f"{head}, seed {seed}: audit names {named}; first is {first['part']}, AUC {first['auc']:.2f}")
            for condition, was, now in zip(before, *np.mean(figures, 0)):
                print(f"{head}, {condition}: {was:.1f} before, {now:.1f} after")


if __name__ == "__main__":
    main()
