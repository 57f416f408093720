import pytest
import torch

from caseback.engine.values import highest


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_the_first_of_equals_is_the_highest_unless_there_is_a_nan(dtype):
    scores = torch.tensor([[0, 3, 3, 1], [5, 0, torch.nan, 1], [-torch.inf, -2, -1, -4]], dtype=dtype)
    values, tokens = highest(scores, 1)
    assert tokens.tolist() == [[1], [2], [2]]
    torch.testing.assert_close(values, torch.tensor([[3], [torch.nan], [-1]], dtype=dtype), equal_nan=True)
