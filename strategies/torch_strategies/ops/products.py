"""Matrix products."""

import numpy as np

from ..catalog import op
from ..entry import leading

op("torch.mm", "(m, k), mat2: (k, n)", reference=np.matmul, operator="{} @ {}", batch=leading("input"))
op("torch.bmm", "(b, m, k), mat2: (b, k, n)", reference=np.matmul, operator="{} @ {}", batch=leading("input", "mat2"))
