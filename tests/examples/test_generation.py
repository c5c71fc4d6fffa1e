from itertools import product

import pytest
import torch

from examples.generation import END, START, Vocabulary, beam_search, split_words, text_scores


def test_text_survives_the_vocabulary():
    text = "A dog, 2个红色 balls."
    assert split_words(text) == ["a", "dog", ",", "2", "个", "红", "色", "balls", "."]
    vocabulary = Vocabulary(["dog", "a", "红"])
    assert vocabulary.decode(vocabulary.encode(["A cat", "红 dog a a"], 3)) == [
        "a <unk>",
        "红 dog a",
    ]


@pytest.mark.parametrize("seed", range(5))
def test_a_wide_beam_finds_the_best_sequence(seed):
    torch.manual_seed(seed)
    tables = (2 * torch.randn(3, 5, 5)).log_softmax(-1)  # for each input, a Markov chain of words

    def step(tokens, state):
        return state["table"][range(len(tokens)), tokens[:, -1]], state

    sequences = [[*words, END] for n in range(3) for words in product([3, 4], repeat=n)]
    sequences += [list(words) for words in product([3, 4], repeat=3)]
    for table, found in zip(tables, beam_search(step, {"table": tables}, 20, 3), strict=True):
        means = [table[[START, *words[:-1]], words].mean() for words in sequences]
        assert found[found > 0].tolist() == sequences[torch.stack(means).argmax()]


def test_any_reference_may_match():
    written = ["a red circle appears .", "a blue square appears ."]
    references = [["A red circle appears."], ["Nothing.", "A blue square appears."]]
    assert text_scores(written, references) == pytest.approx({"BLEU-4": 100, "exact": 100})
    assert text_scores(written[::-1], references)["exact"] == 0
