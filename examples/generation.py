"""Writing text: a word vocabulary, beam search and BLEU."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence

import torch
from sacrebleu.metrics import BLEU
from torch import Tensor
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence

PAD, START, END, UNKNOWN = range(4)
_SPECIAL = ["<pad>", "<start>", "<end>", "<unk>"]
_CHINESE = "\u3400-\u9fff"

State = dict[str, Tensor]


def split_words(text: str) -> list[str]:
    """Lower-case words and punctuation. Chinese is split into characters."""
    return re.findall(rf"[^\W{_CHINESE}]+|\S", text.lower())


def commonest_words(texts: Iterable[str], limit: int = 10_000) -> list[str]:
    counts = Counter(word for text in texts for word in split_words(text))
    return [word for word, _ in counts.most_common(limit)]


class Vocabulary:
    def __init__(self, words: Sequence[str]) -> None:
        self.words = [*_SPECIAL, *words]
        self.numbers = {word: number for number, word in enumerate(self.words)}

    def __len__(self) -> int:
        return len(self.words)

    def encode(self, texts: Sequence[str], longest: int) -> Tensor:
        """(B, M): START, at most `longest` words, END, then PAD."""
        rows = [[self.numbers.get(word, UNKNOWN) for word in split_words(t)] for t in texts]
        return pad_sequence([torch.tensor([START, *row[:longest], END]) for row in rows], True, PAD)

    def decode(self, tokens: Tensor) -> list[str]:
        rows = tokens.tolist()
        return [" ".join(self.words[token] for token in row if token > END) for row in rows]


def next_word_loss(logits: Tensor, tokens: Tensor) -> Tensor:
    """Cross-entropy of (B, M - 1, words) logits against all but the first of (B, M) tokens."""
    return F.cross_entropy(logits.flatten(0, 1), tokens[:, 1:].flatten(), ignore_index=PAD)


def beam_search(
    step: Callable[[Tensor, State], tuple[Tensor, State]], state: State, beams: int, longest: int
) -> Tensor:
    """The likeliest sequence for each of B inputs, (B, at most longest). One beam is greedy search.

    `step` takes the tokens so far (B, t) and a state whose tensors all have B rows, and gives the
    next token's logits (B, words) and the next state. Finished beams are ranked by mean log
    probability, since the sum favours stopping early.
    """
    first = next(iter(state.values()))
    count, device = len(first), first.device
    state = {name: value.repeat_interleave(beams, 0) for name, value in state.items()}
    tokens = torch.full((count * beams, 1), START, device=device)
    scores = torch.full((count, beams), -torch.inf, device=device)
    scores[:, 0] = 0  # the beams start out equal, so only one of them may branch
    offsets = torch.arange(count, device=device) * beams
    for _ in range(longest):
        ended = (tokens == END).any(1)
        if ended.all():
            break
        logits, state = step(tokens, state)
        logits = logits.log_softmax(-1)
        logits[:, [PAD, START]] = -torch.inf
        logits[ended] = -torch.inf
        logits[ended, PAD] = 0
        scores, best = (scores.view(-1, 1) + logits).view(count, -1).topk(beams)
        parents = (offsets[:, None] + best // logits.shape[1]).flatten()
        tokens = torch.cat([tokens[parents], (best % logits.shape[1]).view(-1, 1)], 1)
        state = {name: value[parents] for name, value in state.items()}
    lengths = (tokens[:, 1:] != PAD).sum(1).view(count, beams)
    return tokens[offsets + (scores / lengths).argmax(1), 1:]


def text_scores(written: Sequence[str], references: Sequence[Sequence[str]]) -> dict[str, float]:
    """Corpus BLEU-4, and the percentage of texts that equal one of their references."""
    wanted = [[" ".join(split_words(text)) for text in texts] for texts in references]
    most = max(map(len, wanted))
    # sacreBLEU wants equally many references for each text; a repeated one changes nothing.
    streams = [[texts[number % len(texts)] for texts in wanted] for number in range(most)]
    bleu = BLEU(tokenize="none", force=True).corpus_score(written, streams).score
    exact = sum(text in texts for text, texts in zip(written, wanted, strict=True))
    return {"BLEU-4": bleu, "exact": 100 * exact / len(written)}
