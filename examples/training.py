"""The training loop, and saving and loading what it trains."""

import json
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict
from itertools import islice
from typing import Any

import torch
from safetensors.torch import load_model, save_model
from torch import Tensor, nn
from tqdm import tqdm

from vidgraph.store.errors import StoreError

from .annotations import Row
from .options import Options, Scores
from .samples import Batch, Samples

SAVE_EVERY = 1000  # steps
WARM_UP = 0.05  # of the steps
PRETRAINED_RATE = 0.2  # of the learning rate, so that the text encoder keeps what it knows


def build[M: nn.Module](kind: Callable[..., M], options: Options, **arguments: Any) -> M:
    """A new model, or the one saved in `options.load`, whose arguments then replace these."""
    torch.manual_seed(options.seed)
    if options.load:
        saved = json.loads((options.load / "model.json").read_bytes())
        for name, size in arguments.items():
            if name.endswith("_size") and saved.get(name) != size:
                raise StoreError(
                    f"the model in {options.load} has {name} {saved.get(name)}, "
                    f"but {options.store} gives {size}"
                )
        arguments = saved
    model = kind(**arguments)
    if options.load:
        load_model(model, options.load / "model.safetensors")
    options.output.mkdir(parents=True, exist_ok=True)
    _write_json(options, "model.json", arguments)
    return model.to(options.device).eval()


def fit(
    model: nn.Module, loss: Callable[[Batch], Tensor], samples: Samples, options: Options
) -> None:
    """AdamW with a warm-up and cosine decay, for `options.steps` batches. Saves the model."""
    fresh: list[Tensor] = []
    pretrained: list[Tensor] = []
    for name, parameter in model.named_parameters():
        if parameter.requires_grad:
            (pretrained if ".pretrained." in name else fresh).append(parameter)
    rate = options.learning_rate
    optimizer = torch.optim.AdamW(
        [{"params": fresh}, {"params": pretrained, "lr": rate * PRETRAINED_RATE}], rate, fused=True
    )

    def share(step: int) -> float:
        done = (step + 0.5) / options.steps
        return min(done / WARM_UP, (1 + math.cos(math.pi * done)) / 2)

    def epochs() -> Iterator[Batch]:
        while True:
            yield from samples.batches(shuffle=True)

    schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, share)
    model.train()
    batches = islice(epochs(), options.steps)
    with tqdm(batches, type(model).__name__, options.steps, leave=False, disable=None) as progress:
        for step, batch in enumerate(progress, 1):
            optimizer.zero_grad()
            value = loss(batch)
            value.backward()
            nn.utils.clip_grad_norm_(fresh + pretrained, 1.0, error_if_nonfinite=True)
            optimizer.step()
            schedule.step()
            progress.set_postfix(loss=value.item(), refresh=False)
            if step % SAVE_EVERY == 0 or step == options.steps:
                partial = options.output / "model.partial"
                save_model(model, str(partial))
                partial.replace(options.output / "model.safetensors")
    model.eval()


@torch.no_grad()
def predict(
    model: Callable[[Batch], list[str]], samples: Samples, numbers: list[int] | None = None
) -> list[str]:
    return [text for batch in samples.batches(numbers) for text in model(batch)]


def report(
    options: Options, scores: Scores, rows: Sequence[Row], predictions: Sequence[str]
) -> Scores:
    """Write the scores, and each test row with its prediction, beside the model."""
    pairs = zip(rows, predictions, strict=True)
    _write_json(options, "predictions.json", [asdict(r) | {"prediction": p} for r, p in pairs])
    _write_json(options, "scores.json", scores)
    return scores


def _write_json(options: Options, name: str, content: Any) -> None:
    text = json.dumps(content, indent=1, ensure_ascii=False)
    (options.output / name).write_text(text, encoding="utf-8")
