"""The array type used in annotations; shapes and dtypes are stated beside each use."""

from typing import Any, TypeAlias

import numpy.typing as npt

Array: TypeAlias = npt.NDArray[Any]
