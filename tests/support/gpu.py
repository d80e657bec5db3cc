"""What the tests of the GPU path share."""

import pytest
import torch

CUDA = torch.device("cuda")
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
