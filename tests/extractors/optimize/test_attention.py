import pytest
import torch
from torch.nn import functional as F

from vidgraph.extractors.optimize.attention import attend, with_fast_attention

pytestmark = pytest.mark.usefixtures("any_x86")


@pytest.mark.parametrize(("queries", "keys"), [(5, 7), (100, 450), (600, 450)])
def test_attention_in_half_precision_matches_float32(queries, keys):
    torch.manual_seed(0)
    q, k, v = (torch.randn(2, n, 3, 32).bfloat16().transpose(1, 2) for n in (queries, keys, keys))
    k = k + 8  # what all keys share would swamp the logits' eight bits
    expected = F.scaled_dot_product_attention(q.float(), k.float(), v.float())
    torch.testing.assert_close(attend(q, k, v).float(), expected, rtol=0.02, atol=0.02)


def test_far_apart_logits_and_a_nan_reach_only_their_own_rows():
    torch.manual_seed(0)
    k, v = torch.randn(2, 1, 1, 203, 32).bfloat16()
    q = 300 * F.normalize(k, dim=-1)
    q[0, 0, 7, 0] = torch.nan
    expected = F.scaled_dot_product_attention(q.float(), k.float(), v.float())
    expected[0, 0, 7] = torch.nan
    found = attend(q, k, v).float()
    torch.testing.assert_close(found, expected, rtol=0.02, atol=0.02, equal_nan=True)


def test_masked_attention_is_left_alone_and_a_scale_is_heeded():
    q, k, v = torch.randn(3, 1, 1, 520, 8).bfloat16()
    for options in ({"is_causal": True}, {"attn_mask": torch.eye(520).bool()}):
        found = with_fast_attention(F.scaled_dot_product_attention)(q, k, v, **options)
        assert torch.equal(found, F.scaled_dot_product_attention(q, k, v, **options))
    found = with_fast_attention(F.scaled_dot_product_attention)(q, k, v, scale=0.7).float()
    expected = F.scaled_dot_product_attention(q.float(), k.float(), v.float(), scale=0.7)
    torch.testing.assert_close(found, expected, rtol=0.03, atol=0.03)
