"""`fewsplat view`."""

from pathlib import Path
from typing import TYPE_CHECKING

from fewsplat.runtime.errors import InputError, missing_extra
from fewsplat.runtime.home import expanding
from fewsplat.scene.scene import SCENE_FILE, Scene
from fewsplat.viewer.previews import PREVIEWS_FILE, read_previews

if TYPE_CHECKING:
    from fewsplat.viewer.app import Viewer


@expanding
def view(scene: Scene | str | Path, port: int = 8080) -> None:
    """Show a scene in the browser, on this machine only, until Ctrl-C. A busy port gives way to the next."""
    folder, previews = Path(), {}
    if not isinstance(scene, Scene):
        path, scene = Path(scene), Scene.load(scene)
        if scene.shots and (path.is_dir() or path.name == SCENE_FILE):
            folder = path if path.is_dir() else path.parent
            previews = read_previews(folder / PREVIEWS_FILE)
    with open_viewer(folder, port) as viewer:
        viewer.show(scene, previews)
        viewer.wait()


def open_viewer(folder: Path, port: int = 8080) -> "Viewer":
    if not 1024 <= port <= 65000:
        raise InputError(f"--port {port} cannot be used; give one from 1024 to 65000")
    try:
        from fewsplat.viewer.app import Viewer
    except ModuleNotFoundError as error:
        raise missing_extra("The viewer", "viewer", error) from error
    return Viewer(folder, port)
