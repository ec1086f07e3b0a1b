"""The viewer's panels for any scene."""

from collections.abc import Sequence
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import viser
from viser.transforms import SO3

from fewsplat.geometry.arrays import Array
from fewsplat.geometry.camera import Camera
from fewsplat.scene.formats import ply
from fewsplat.scene.scene import Scene, Shot
from fewsplat.viewer.paths import PATHS, through, write_path
from fewsplat.viewer.stage import vertical_fov

if TYPE_CHECKING:
    from fewsplat.viewer.app import Viewer

_YELLOW, _GREY = (240, 228, 66), (200, 200, 200)


def _text(value: object) -> str:
    """A file's name may hold bytes that are not text. It only ever goes to controls that show plain text."""
    return str(value).encode(errors="replace").decode()


def labels_of(shots: Sequence[Shot]) -> list[str]:
    return [f"{number}: {_text(shot.name)}" for number, shot in enumerate(shots, 1)]


def _frustum(viewer: "Viewer", name: str, camera: Camera, **looks: Any) -> viser.CameraFrustumHandle:
    stage = viewer.painter.stage
    return viewer.server.scene.add_camera_frustum(
        name,
        vertical_fov(camera),
        camera.width / camera.height,
        scale=0.15,
        thickness=0.004,
        wxyz=SO3.from_matrix(stage.axes @ camera.rotation.T).wxyz,
        position=stage.from_world(camera.centre),
        **looks,
    )


def display(viewer: "Viewer") -> None:
    gui = viewer.server.gui
    layer = gui.add_dropdown("Show", ["colour", "depth", "trust"][: 3 if viewer.painter.previews else 2])
    layer.on_update(lambda _: viewer.change(layer=layer.value))
    if viewer.painter.scene.shots:
        backdrop = gui.add_checkbox("Backdrop", True)
        backdrop.on_update(lambda _: viewer.change(backdrop=backdrop.value))


def cameras(viewer: "Viewer") -> None:
    gui, shots, previews = viewer.server.gui, viewer.painter.scene.shots, viewer.painter.previews
    if not shots:
        return
    labels = labels_of(shots)
    pictures = [previews[shot.name].pixels if shot.name in previews else None for shot in shots]
    with gui.add_folder("Cameras"):
        choice: Any = gui.add_dropdown("Photo", labels)
        go = gui.add_button("Go to photo")
        shown = gui.add_checkbox("Show cameras", False)
        photo = None if pictures[0] is None else gui.add_image(pictures[0])
    group = viewer.server.scene.add_frame("/cameras", show_axes=False, visible=False)

    def visit(index: int, client: viser.ClientHandle | None) -> None:
        if choice.value != labels[index]:
            choice.value = labels[index]
        if photo and (picture := pictures[index]) is not None:
            photo.image = picture
        if client:
            viewer.move(client.camera, viewer.painter.scene.shots[index].camera)

    for index, (shot, picture) in enumerate(zip(shots, pictures, strict=True)):
        frustum = _frustum(viewer, f"/cameras/{index}", shot.camera, color=_GREY, image=picture)
        frustum.on_click(lambda event, index=index: visit(index, event.client))  # type: ignore[misc]
    for listen in choice.on_update, go.on_click:
        listen(lambda event: visit(labels.index(choice.value), event.client))
    shown.on_update(lambda _: setattr(group, "visible", shown.value))


def crop(viewer: "Viewer") -> None:
    gui, painter = viewer.server.gui, viewer.painter
    places = painter.stage.from_world(painter.scene.foreground.means + painter.scene.origin)
    low, high = np.percentile(places, [0.5, 99.5], axis=0) + np.array([[-0.1], [0.1]])
    with gui.add_folder("Crop", expand_by_default=False):
        on = gui.add_checkbox("Crop to box", False)
        sliders = [gui.add_multi_slider(name, 0, 100, 0.5, (0.0, 100.0)) for name in ("Width", "Height", "Depth")]
        download = gui.add_button("Download .ply")

    def update(_: object) -> None:
        box = low + (high - low) * np.sort([slider.value for slider in sliders]).T / 100
        corners = np.array([box[bits, range(3)] for bits in np.ndindex(2, 2, 2)])
        edges = [(a, a | bit) for a in range(8) for bit in (1, 2, 4) if not a & bit]
        viewer.server.scene.add_line_segments("/crop", corners[edges], _YELLOW, thickness=0.006, visible=on.value)
        viewer.change(box=box if on.value else None)

    on.on_update(update)
    for slider in sliders:
        slider.on_update(lambda _: update(_) if on.value else setattr(on, "value", True))

    @download.on_click
    def _(event: viser.GuiEvent[Any]) -> None:
        with viewer.drawing:
            painter = viewer.painter
            shown = Scene(painter.still.gaussians[painter.kept], origin=painter.scene.origin)
        content = ply.write(Path("cropped.ply"), shown)
        if event.client:
            event.client.send_file_download("cropped.ply", b"".join(content), save_immediately=True)


def measure(viewer: "Viewer") -> None:
    gui, scene, points = viewer.server.gui, viewer.server.scene, list[Array]()
    with gui.add_folder("Measure", expand_by_default=False):
        on = gui.add_checkbox("Click two points", False)
        result: Any = gui.add_text("Distance", "", disabled=True)

    def clicked(event: viser.SceneClickEvent) -> None:
        if (point := viewer.pick(event.client, *event.screen_pos)) is None:
            return
        points[:] = [*points, point] if len(points) == 1 else [point]
        marks = viewer.painter.stage.from_world(np.array(points))
        scene.add_point_cloud("/measure/ends", marks, _YELLOW, point_size=0.04, precision="float32")
        scene.add_line_segments("/measure/line", marks[None, [0, -1]], _YELLOW, visible=len(points) == 2)
        units = "(scale unknown)" if viewer.painter.scene.solved else "world units"
        distance = f"{np.linalg.norm(points[0] - points[-1]):.4g} {units}"
        result.value = distance if len(points) == 2 else "Click the second point"

    @on.on_update
    def _(_: object) -> None:
        points.clear()
        scene.remove_click_callback()
        scene.add_frame("/measure", show_axes=False).remove()
        if on.value:
            scene.on_click()(clicked)
            result.value = "Click the first point"


def path(viewer: "Viewer") -> None:
    gui, keys = viewer.server.gui, list[Camera]()
    with gui.add_folder("Camera path", expand_by_default=False):
        add, clear = gui.add_button("Add this view"), gui.add_button("Clear")
        seconds = gui.add_number("Seconds", 4.0, min=0.1, max=600.0, step=0.1)
        save = gui.add_button("Save for render", disabled=True)
        result: Any = gui.add_text("Path", "", disabled=True, multiline=True)

    @seconds.on_update
    def describe(_: Any) -> None:
        result.value = f"{len(keys)} views in {seconds.value:g} s" if len(keys) > 1 else "One view" * len(keys)
        save.disabled = not keys

    @add.on_click
    def _(event: viser.GuiEvent[Any]) -> None:
        if event.client:
            keys.append(viewer.camera_of(event.client, 1280))
            _frustum(viewer, f"/path/{len(keys)}", keys[-1], color=_YELLOW)
            describe(event)

    @clear.on_click
    def _(_: Any) -> None:
        keys.clear()
        viewer.server.scene.add_frame("/path", show_axes=False).remove()
        describe(_)

    @save.on_click
    def _(_: object) -> None:
        folders = (viewer.folder / PATHS / str(number) for number in count(1))
        folder = next(folder for folder in folders if not folder.exists())
        try:
            write_path(folder, through(keys, seconds.value))
            result.value = _text(f"Saved to {folder}")
        except OSError as error:
            result.value = _text(f"Not saved: {error}")
