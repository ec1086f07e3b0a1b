"""Gaussians to footprint records, and the gradients back."""

from typing import Any

import triton.language as tl

from fewsplat.kernels.gpu import Block, Constant, Pointer, gpu_kernel, scalars
from fewsplat.raster.facts import LARGEST_RADIUS, described
from fewsplat.raster.footprint import LOG2_OPACITY, footprint, projected, projected_backward
from fewsplat.raster.gpu.binning import boxed
from fewsplat.raster.gpu.blend import LOWERING
from fewsplat.raster.gpu.layout import (
    PLANES,
    Column,
    add_sums,
    blocks,
    chunk,
    fields,
    row,
    rows,
    set_fields,
    set_rows,
    vector,
)
from fewsplat.raster.gpu.shade import coefficients_of, marks, shaded
from fewsplat.raster.inputs import CENTRE, PACKED


def _shape(shapes: tuple[Column, ...], i: Block, mask: Block) -> Any:
    means, quats, scales, opacities = shapes
    return vector(means, i, mask), rows(quats, 0, 4, i, mask), vector(scales, i, mask), row(opacities, 0, i, mask)


@gpu_kernel()
def project(
    shapes: tuple[Column, ...],  # the means, quaternions, scales and opacities
    count: int,
    frustum: Pointer,
    features: Column,  # or with `bands`, the base of `Harmonics`
    rest: Column | None,
    records: Pointer,  # (N, size): written only for those seen
    seen: Pointer,  # (N,) uint8: 0 if not seen, and otherwise as `marks` gives
    areas: Pointer,  # (N,) int32: the groups in the box
    depths: Pointer,
    facts: Pointer,  # (N, 8): those of `described`, with the radii as int32; or None
    bands: Constant,
    activated: Constant,
    channels: Constant,
    size: Constant,
) -> None:
    (i, exists), view = chunk(count), scalars(frustum, PACKED)
    mean, quat, scale, opacity = _shape(shapes, i, exists)
    head, z, columns, lines, visible = footprint(projected(mean, quat, scale, opacity, activated, view), view)
    visible &= exists
    if bands is None:
        planes = rows(features, 0, channels, i, visible)
    else:
        planes = shaded(coefficients_of(features, rest, bands, i, visible), bands, mean, view[CENTRE : CENTRE + 3])
    for c in tl.static_range(channels):
        visible &= planes[c] * 0.0 == 0.0
    box, area = boxed(columns, lines, visible)
    set_fields(records + i * size, size, visible, head + (head[LOG2_OPACITY] - LOWERING, box) + planes + (z,))  # noqa: RUF005
    tl.store(seen + i, tl.where(visible, 1 if bands is None else marks(planes), 0), exists)
    tl.store(areas + i, area, exists)
    tl.store(depths + i, tl.where(visible, z, 0.0), exists)
    if facts is not None:
        told, radii = described(head, z)
        for k in tl.static_range(2):
            told += (tl.minimum(radii[k], LARGEST_RADIUS).to(tl.int32).to(tl.float32, bitcast=True),)
        kept: Any = ()
        for k in tl.static_range(8):
            kept += (tl.where(visible, told[k], 0.0),)
        set_fields(facts + i * 8, 8, exists, kept)


@gpu_kernel()
def project_backward(
    shapes: tuple[Column, ...],
    count: int,
    frustum: Pointer,
    shown: Pointer,
    d_records: Pointer,
    d_shapes: tuple[Column, ...],
    d_pose: Pointer,  # (3, 4), added to; or None
    activated: Constant,
    channels: Constant,
    size: Constant,
) -> None:
    (i, exists), view = chunk(count), scalars(frustum, PACKED)
    seen = tl.load(shown + i, exists, 0) > 0
    (mean, quat, scale, opacity), places = _shape(shapes, i, seen), d_records + i * size
    moments, d_depth = fields(blocks(places, PLANES, seen)), tl.load(places + PLANES + channels, seen, 0.0)
    gaussian = projected(mean, quat, scale, opacity, activated, view)
    d_mean, d_quat, d_scale, d_opacity, (x, y, z, shift) = projected_backward(
        gaussian, activated, view, moments, d_depth
    )
    set_rows(d_shapes[0], i, exists, seen, d_mean)
    set_rows(d_shapes[1], i, exists, seen, d_quat)
    set_rows(d_shapes[2], i, exists, seen, d_scale)
    set_rows(d_shapes[3], i, exists, seen, (d_opacity,))
    if d_pose is not None:
        add_sums(d_pose, seen, x + shift[:1] + y + shift[1:2] + z + shift[2:])
