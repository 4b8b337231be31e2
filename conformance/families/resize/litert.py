"""Resizes as LiteRT operators."""

import numpy as np

from opconform.conformance.backends.frameworks import Ints
from opconform.conformance.backends.frameworks.litert import Call, operator_call
from opconform.conformance.core.arrays import Array


def tf_resize_nearest(input: Array, size: Ints, align_corners: bool, half_pixel_centers: bool) -> Call:
    modes = {"alignCorners": align_corners, "halfPixelCenters": half_pixel_centers}
    sizes = np.array(size, np.int32)
    return operator_call("RESIZE_NEAREST_NEIGHBOR", "ResizeNearestNeighborOptions", input, sizes, **modes)


def tf_resize_bilinear(input: Array, size: Ints, align_corners: bool, half_pixel_centers: bool) -> Call:
    modes = {"alignCorners": align_corners, "halfPixelCenters": half_pixel_centers}
    return operator_call("RESIZE_BILINEAR", "ResizeBilinearOptions", input, np.array(size, np.int32), **modes)
