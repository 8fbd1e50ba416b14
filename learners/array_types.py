"""Type aliases of NumPy arrays."""

import numpy as np
from numpy.typing import NDArray

Float64Array = NDArray[np.float64]

Float32Array = NDArray[np.float32]
