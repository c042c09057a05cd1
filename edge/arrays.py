"""Names for the kinds of array that cross module boundaries."""

from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]
Frame = NDArray[Any]  # uint8, height × width × BGR or BGRx
