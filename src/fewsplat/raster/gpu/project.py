"""Gaussians to footprint records, and the gradients back."""

from typing import Any

import triton.language as tl

from fewsplat.kernels.gpu import Block, Constant, Pointer, gpu_kernel, scalars
from fewsplat.raster.footprint import HEAD, footprint, projected, projected_backward
from fewsplat.raster.gpu.layout import CHUNK, TILE, Column, chunk, placed, row, set_row, set_rows, vector
from fewsplat.raster.inputs import PACKED


def _projected(splats: tuple[Column, ...], i: Block, mask: Block, activated: Constant, view: Any) -> Any:
    quats = splats[1]
    quat = row(quats, 0, i, mask), row(quats, 1, i, mask), row(quats, 2, i, mask), row(quats, 3, i, mask)
    mean, scale, opacity = vector(splats[0], i, mask), vector(splats[2], i, mask), row(splats[3], 0, i, mask)
    return projected(mean, quat, scale, opacity, activated, view)


def _tile_span(visible: Block, pixels: tuple[Block, Block]) -> tuple[Block, Block]:
    """The first tile, and how many."""
    first = tl.where(visible, pixels[0], 0.0).to(tl.int32) // TILE
    return first, tl.where(visible, pixels[1], 0.0).to(tl.int32) // TILE - first + 1


@gpu_kernel()
def project(
    splats: tuple[Column, ...],
    count: int,
    frustum: Pointer,
    records: Pointer,  # (N, size): written only for those seen
    boxes: Pointer,  # (N,) int64: the first tile across, the first down, and how many across, in 16 bits each
    areas: Pointer,  # (N,) int32: the tiles in the box; 0 if not seen
    depths: Pointer,
    activated: Constant,
    channels: Constant,
    size: Constant,
) -> None:
    i, exists = chunk(count)
    view = scalars(frustum, PACKED)
    head, z, columns, rows, visible = footprint(_projected(splats, i, exists, activated, view), view)
    visible &= exists
    field = tl.arange(0, size)[None, :]
    record = placed(tl.full((CHUNK, size), 0.0, tl.float32), field, 0, head)
    for c in tl.static_range(channels):
        feature = row(splats[4], c, i, visible)
        record = placed(record, field, HEAD + c, (feature,))
        visible &= feature * 0.0 == 0.0
    record = placed(record, field, HEAD + channels, (z, tl.full((CHUNK,), 1.0, tl.float32)))
    tl.store(records + i[:, None] * size + field, record, visible[:, None])

    left, across = _tile_span(visible, columns)
    top, down = _tile_span(visible, rows)
    tl.store(boxes + i, left.to(tl.int64) | top.to(tl.int64) << 16 | across.to(tl.int64) << 32, visible)
    tl.store(areas + i, tl.where(visible, across * down, 0), exists)
    tl.store(depths + i, tl.where(visible, z, 0.0), exists)


@gpu_kernel()
def project_backward(
    splats: tuple[Column, ...],
    count: int,
    frustum: Pointer,
    areas: Pointer,
    d_records: Pointer,
    d_splats: tuple[Column, ...],
    d_pose: Pointer,  # (3, 4), added to; or None
    activated: Constant,
    channels: Constant,
    size: Constant,
) -> None:
    i, exists = chunk(count)
    view, seen, record = scalars(frustum, PACKED), tl.load(areas + i, exists, 0) > 0, (d_records, 1, size)
    moments = vector(record, i, seen) + vector((d_records + 3, 1, size), i, seen)
    d_mean, d_quat, d_scale, d_opacity, d_rows = projected_backward(
        _projected(splats, i, seen, activated, view), activated, view, moments, row(record, HEAD + channels, i, seen)
    )
    set_rows(d_splats[0], i, exists, seen, d_mean)
    set_rows(d_splats[1], i, exists, seen, d_quat)
    set_rows(d_splats[2], i, exists, seen, d_scale)
    set_rows(d_splats[3], i, exists, seen, (d_opacity,))
    for c in tl.static_range(channels):
        set_row(d_splats[4], c, i, exists, row(record, HEAD + c, i, seen))
    if d_pose is not None:
        field, sums = tl.arange(0, 16), tl.full((CHUNK, 16), 0.0, tl.float32)
        for k in tl.static_range(3):
            sums = placed(sums, field[None, :], 4 * k, d_rows[k] + (d_rows[3][k],))
        tl.atomic_add(d_pose + field, tl.sum(tl.where(seen[:, None], sums, 0.0), 0), field < 12, sem="relaxed")
