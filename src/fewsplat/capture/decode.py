"""One image file to upright sRGB pixels at a chosen size."""

import io
import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from functools import cache
from pathlib import Path

import cv2
import numpy as np
from PIL import ExifTags, Image, ImageCms

from fewsplat.capture.orientation import turn_pixels, turn_size
from fewsplat.capture.photo import Photo, Source
from fewsplat.geometry.arrays import Array
from fewsplat.geometry.camera import Camera
from fewsplat.runtime.errors import InputError

log = logging.getLogger(__name__)

MAX_PIXELS = 250_000_000
MIN_SIDE = 16
_FULL_FRAME_DIAGONAL_MM = 43.27
_LARGE = 16_000_000
_one_large_at_a_time = threading.Lock()

# Pillow's own limit is below what phones take.
Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS and max(Image.MAX_IMAGE_PIXELS, MAX_PIXELS)


def fitted(size: tuple[int, int], cap: int) -> tuple[int, int]:
    """`size`, shrunk until its long side is at most `cap`."""
    scale = min(1, cap / max(size))
    return max(1, round(size[0] * scale)), max(1, round(size[1] * scale))


def same_shape(a: tuple[int, int], b: tuple[int, int]) -> bool:
    """Whether one size is the other resized, give or take a pixel of rounding."""
    return abs(a[0] * b[1] - a[1] * b[0]) <= 1.5 * max(*a, *b)


def guessed_camera(size: tuple[int, int], focal_35mm: float = 0) -> Camera:
    """A centred camera; with no focal length to go by, a normal lens."""
    focal = float(focal_35mm * np.hypot(*size) / _FULL_FRAME_DIAGONAL_MM or max(size))
    return Camera(*size, focal, focal, size[0] / 2, size[1] / 2)


def read_photo(path: Path, name: str, cap: int, grey: bool = False) -> Photo:
    """The photo with a guessed camera, and its alpha as the mask. With `grey`, pixels are (H, W)."""
    with opened(path) as image:
        if min(image.size) < MIN_SIDE:
            raise InputError(f"{path} is only {image.width}x{image.height} pixels; remove it")
        loaded_size = image.size
        target = fitted(loaded_size, cap)
        _draft(image, target, grey)
        with decoding(image):
            orientation, pending = load_with_orientation(image)
            pixels, mask = _shrunk(image, target, path, grey)
        exif = image.getexif()
        optics = exif.get_ifd(ExifTags.IFD.Exif)
    focal_35mm = optics.get(ExifTags.Base.FocalLengthIn35mmFilm)
    focal_35mm = focal_35mm if isinstance(focal_35mm, int | float) and focal_35mm > 0 else 0
    maker = exif.get(ExifTags.Base.Make), exif.get(ExifTags.Base.Model), optics.get(ExifTags.Base.FocalLength)
    size = turn_size(loaded_size, pending)
    return Photo(
        name,
        turn_pixels(pixels, pending),
        guessed_camera(size, focal_35mm).resized(*turn_size(target, pending)),
        None if mask is None else turn_pixels(mask, pending),
        Source(size, path, orientation),
        device=(*map(str, maker), focal_35mm, *sorted(size)),
        focal_from_exif=bool(focal_35mm),
    )


@contextmanager
def opened(path: Path) -> Iterator[Image.Image]:
    """The image, not yet decoded. A decoder's failure inside the block becomes an InputError."""
    formats = _formats()
    if path.suffix.lower() in (".heic", ".heif") and "HEIF" not in formats:
        raise InputError(f"{path} needs a HEIC decoder; run `pip install pi-heif`")
    try:
        with Image.open(path, formats=formats) as image:
            if image.width * image.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            yield image
    except Image.DecompressionBombError:
        raise InputError(f"{path} has over {MAX_PIXELS // 10**6} megapixels; shrink it") from None
    except (OSError, SyntaxError, ValueError, EOFError, RuntimeError) as error:
        cause = " ".join(str(error).split())
        raise InputError(f"{path} cannot be read as a picture ({cause}); replace or remove it") from error


@cache
def _formats() -> list[str]:
    """Content decides the decoder, since phones also save HEIC as .jpg; but only among photo formats."""
    with suppress(ImportError):
        from pi_heif import register_heif_opener

        register_heif_opener()
    Image.init()
    return [name for name in ("JPEG", "PNG", "WEBP", "AVIF", "HEIF", "TIFF", "BMP", "PPM") if name in Image.OPEN]


def decoding(image: Image.Image) -> "threading.Lock | nullcontext[None]":
    """Hold this while the image is in memory, so that threads do not multiply the peak."""
    return _one_large_at_a_time if image.width * image.height > _LARGE else nullcontext()


def load_with_orientation(image: Image.Image) -> tuple[int, int]:
    """Decode. Returns the file's orientation, and the one still to apply: Pillow turns a TIFF by itself."""

    def tag() -> int:
        value = image.getexif().get(ExifTags.Base.Orientation)
        return value if isinstance(value, int) and 1 <= value <= 8 else 1

    stated = tag()
    image.load()
    return stated, tag()


def area_average(image: Image.Image, size: tuple[int, int], samples: Callable[[Image.Image], Array]) -> Array:
    """Resize the float32 `samples` of an image, a strip at a time so that no full-size copy is made."""
    strips = []
    for top in range(0, image.height, 256):
        strip = samples(image.crop((0, top, image.width, min(top + 256, image.height))))
        strips.append(cv2.resize(strip, (size[0], len(strip)), interpolation=cv2.INTER_AREA))
    return cv2.resize(np.concatenate(strips), size, interpolation=cv2.INTER_AREA)


def _draft(image: Image.Image, target: tuple[int, int], grey: bool) -> None:
    """Let the JPEG decoder do part of the shrinking.

    A factor that does not divide the size would shift the picture; one that ends near the target blurs it.
    """
    for factor in (8, 4, 2, 1):
        whole = image.width % factor == 0 and image.height % factor == 0
        if factor == 1 or (whole and image.width >= (1.25 if grey else 1.9) * factor * target[0]):
            image.draft("L" if grey else None, (image.width // factor, image.height // factor))
            return


def _shrunk(image: Image.Image, size: tuple[int, int], path: Path, grey: bool) -> tuple[Array, Array | None]:
    if image.mode == "F":
        raise InputError(f"{path} holds floating-point values, not a photo; save it with 8 or 16 bits")
    deep = image.mode.startswith("I")
    alpha = image.has_transparency_data and not deep
    mode = "L" if grey or deep or image.mode in ("1", "L", "LA") else "CMYK" if image.mode == "CMYK" else "RGB"

    def samples(strip: Image.Image) -> Array:
        if deep:
            return np.asarray(strip, np.float32) / 257
        values = np.asarray(strip.convert(mode + "A" * alpha)).astype(np.float32)
        if alpha:
            values[..., :-1] *= values[..., -1:] / 255  # so that colour under alpha 0 cannot bleed out
        return values

    values, mask = area_average(image, size, samples), None
    if alpha:
        values, opacity = values[..., :-1] * 255 / np.maximum(values[..., -1:], 1e-3), values[..., -1]
        mask = None if opacity.min() >= 127.5 else opacity >= 127.5
    small = Image.frombytes(mode, size, cv2.convertScaleAbs(values).tobytes())
    return np.array(small if grey else _in_srgb(small, image.info.get("icc_profile"), path)), mask


def _in_srgb(image: Image.Image, profile: bytes | None, path: Path) -> Image.Image:
    if profile:
        try:
            source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
            if not ImageCms.getProfileDescription(source).startswith("sRGB IEC"):
                image = (
                    ImageCms.profileToProfile(image, source, ImageCms.createProfile("sRGB"), outputMode="RGB") or image
                )
        except (OSError, ImageCms.PyCMSError):
            log.warning("%s has an unusable colour profile; its colours are taken as sRGB", path)
    return image.convert("RGB")
