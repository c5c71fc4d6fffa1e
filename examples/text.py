"""Reading text with a pretrained encoder."""

from collections.abc import Sequence

from torch import Tensor, nn
from transformers import AutoModel, AutoTokenizer


class TextEncoder(nn.Module):
    """A BERT-like model from transformers, and a projection of its tokens to `width`."""

    def __init__(self, name: str, width: int) -> None:
        super().__init__()
        self.tokenizer = AutoTokenizer.from_pretrained(name)
        self.pretrained = AutoModel.from_pretrained(name)
        # Words that training never meets stay comparable with those that it does.
        self.pretrained.get_input_embeddings().requires_grad_(False)
        self.project = nn.Linear(self.pretrained.config.hidden_size, width)
        self.longest = min(self.pretrained.config.max_position_embeddings, 512)

    def hidden(self, texts: Sequence[str]) -> tuple[Tensor, Tensor]:
        """The pretrained model's tokens (B, M, hidden) and their mask (B, M)."""
        distinct = {text: row for row, text in enumerate(dict.fromkeys(texts))}
        inputs = self.tokenizer(
            list(distinct),
            padding=True,
            truncation=True,
            max_length=self.longest,
            return_tensors="pt",
        ).to(self.pretrained.device)
        rows = [distinct[text] for text in texts]
        tokens = self.pretrained(**inputs).last_hidden_state
        return tokens[rows], inputs["attention_mask"][rows].bool()

    def forward(self, texts: Sequence[str]) -> tuple[Tensor, Tensor]:
        """Tokens (B, M, width) and their mask (B, M)."""
        tokens, mask = self.hidden(texts)
        return self.project(tokens), mask

    def position(self, text: str, character: int) -> int:
        """Which of the text's tokens holds that character."""
        return min(self.tokenizer(text).char_to_token(character), self.longest - 1)
