"""Training a predicate model on a relations file."""

from pathlib import Path

from ..extractors.errors import ModelError
from ..extractors.graphs.relations import read_relations
from ..extractors.graphs.scoring import quality, score_pairs
from ..extractors.graphs.training import train


def train_predicates(
    relations: str | Path, output: str | Path, test: str | Path | None = None, seed: int = 0
) -> str:
    """Train on `relations`, write the model to `output`, and return a report to print.

    The report's figures are for `test`, or else for the images that training held out.
    """
    output = Path(output).expanduser()
    if output.exists():
        raise ModelError(f"{output} exists. Remove it or choose another name")
    scenes = read_relations(relations)
    tested = None if test is None else read_relations(test)
    try:
        model, held_out = train(scenes, seed)
    except ModelError as error:
        raise ModelError(f"{relations}: {error}") from error
    try:
        output.parent.mkdir(parents=True, exist_ok=True)
        output.write_bytes(model.to_bytes())
    except OSError as error:
        raise ModelError(f"cannot write {output}: {error}") from error

    found = quality(*score_pairs(model, tested or held_out), model.threshold)
    return (
        f"Wrote {output}: {len(model.labels)} labels, {len(model.predicates)} predicates, "
        f"threshold {model.threshold:.2f}.\n"
        f"On {test or f'{len(held_out)} held-out images'}:\n"
        f"  top predicate right  {found.top_of_pairs:.1%} of related pairs, "
        f"{found.top_of_relations:.1%} of relations\n"
        f"  mean AP              {found.mean_ap:.3f}\n"
        f"  recall               {found.recall:.1%}\n"
        f"  false alarms         {found.false_alarms:.1%} of unrelated pairs\n"
        f"Use it with --set graph.model={output}"
    )
