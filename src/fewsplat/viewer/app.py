"""The live viewer: each browser sends its camera, and is sent our render."""

import logging
import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import viser
from viser.transforms import SO3

from fewsplat.geometry.camera import Camera
from fewsplat.scene.scene import Scene
from fewsplat.scene.viewpoint import viewpoints
from fewsplat.viewer import controls, scene_controls
from fewsplat.viewer.painter import Painter
from fewsplat.viewer.previews import Preview
from fewsplat.viewer.server import HOST, LocalServer
from fewsplat.viewer.stage import DISTANCE, Stage, vertical_fov

log = logging.getLogger(__name__)

PANELS = (
    controls.display,
    scene_controls.timeline,
    scene_controls.lighting,
    controls.cameras,
    controls.crop,
    controls.measure,
    controls.path,
)
"""Each takes the viewer and adds its controls, if the scene has a use for them."""

_MOVING, _STILL = 640, 2048  # the most pixels along a picture's long side
_SETTLE = 0.25  # seconds without a change, after which the sharp picture is sent
_TICK = 0.01  # seconds between looks at an animation
_SNAPSHOT = 0.5  # seconds between pictures of training


class Viewer:
    """Serves from construction until `close`. Camera paths are saved under `folder`."""

    painter: Painter
    animation: Callable[[], None] | None = None  # called again and again while it is set

    def __init__(self, folder: Path, port: int = 8080) -> None:
        self.folder, self.server = folder, LocalServer(port)
        self.url = f"http://{HOST}:{self.server.get_port()}"
        self._lock, self._wake = threading.RLock(), threading.Event()
        # A scene has one set of render buffers. Controls do not wait for those, or they would act out of order.
        self.drawing = threading.Lock()
        self._closed, self._snapshot_time = False, -np.inf
        self._needs: tuple[object, ...] | None = None  # of the scene that the controls were made for
        self._sent: dict[int, tuple[object, ...]] = {}
        self.server.gui.add_text("Status", "Finding cameras and depth", disabled=True)
        self.server.scene.set_up_direction("-y")
        self.server.on_client_connect(self._welcome)
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()
        log.info("Open %s in a browser", self.url)

    def show(self, scene: Scene, previews: Mapping[str, Preview]) -> None:
        """The first scene sets the stage. Later ones keep the controls, unless they need others."""
        scene = replace(scene)  # with renderers of its own, since the caller may be rendering too
        needs = scene.frames, scene.lighting is None
        with self._lock:
            if needs == self._needs:
                return self.change(scene=scene, previews=previews)
            if self._needs is None:
                (camera, *_), down, distance = viewpoints(scene)
                self.painter = Painter(scene, Stage.before(camera, down, distance), previews)
                self.move(self.server.initial_camera, camera)
                for client in self.server.get_clients().values():
                    self.move(client.camera, camera)
            self.painter, self.animation = Painter(scene, self.painter.stage, previews), None
            self.server.gui.reset()
            self.server.scene.remove_click_callback()
            for panel in PANELS:
                panel(self)
            self._needs = needs
        self._wake.set()

    def watcher(self, previews: Mapping[str, Preview]) -> Callable[[Callable[[], Scene]], None]:
        """For `train`: it takes snapshots only now and then, and only while somebody is looking."""

        def watch(snapshot: Callable[[], Scene]) -> None:
            if self.server.get_clients() and time.monotonic() - self._snapshot_time > _SNAPSHOT:
                self.show(snapshot(), previews)
                self._snapshot_time = time.monotonic()

        return watch

    def change(self, **fields: Any) -> None:
        """Replace fields of the painter, and draw again."""
        with self._lock:
            self.painter = replace(self.painter, **fields)
        self._wake.set()

    def camera_of(self, client: viser.ClientHandle, side: int = _STILL) -> Camera:
        """What a browser sees, in the world, with at most `side` pixels along its long side."""
        c = client.camera
        zoom = min(1, side / max(c.image_width, c.image_height, 1))
        width, height = (max(1, round(zoom * length)) for length in (c.image_width, c.image_height))
        return self.painter.stage.camera(c.position, SO3(c.wxyz).as_matrix(), c.fov, width, height)

    def move(self, handle: viser.CameraHandle | viser.InitialCameraConfig, camera: Camera) -> None:
        """Put a browser's camera where one in the world is, but upright."""
        position = self.painter.stage.from_world(camera.centre)
        with self.server.atomic():
            handle.position, handle.fov = position, vertical_fov(camera)
            handle.look_at = position + DISTANCE * self.painter.stage.axes @ camera.rotation[2]

    def pick(self, client: viser.ClientHandle, across: float, down: float) -> np.ndarray | None:
        with self.drawing:
            return self.painter.pick(self.camera_of(client), across, down)

    def wait(self) -> None:
        """Serve until Ctrl-C."""
        log.info("Press Ctrl-C to stop the viewer")
        try:
            while self._thread.is_alive():
                self._thread.join(0.5)  # Windows does not interrupt a wait without a limit
        except KeyboardInterrupt:
            return

    def close(self) -> None:
        self._closed = True
        self._wake.set()
        self._thread.join()
        self.server.stop()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _welcome(self, client: viser.ClientHandle) -> None:
        client.camera.on_update(lambda _: self._wake.set())
        self._wake.set()

    def _serve(self) -> None:
        """Changes that arrive during a render are merged, so the picture never lags by more than one."""
        settled = True
        while not self._closed:
            with self._lock:
                if animation := self.animation:
                    animation()
            woken = self._wake.wait(_TICK if animation else None if settled else _SETTLE)
            settled = not (woken or animation)
            self._wake.clear()
            clients = self.server.get_clients() if self._needs else {}
            self._sent = {number: self._send(client, settled) for number, client in clients.items()}

    def _send(self, client: viser.ClientHandle, sharp: bool) -> tuple[object, ...]:
        """Returns what the client now shows, so that it is not drawn twice."""
        full, before = self.camera_of(client), self._sent.get(client.client_id, ())
        state = (painter := self.painter), full.cam_from_world.tobytes(), full.intrinsics.tobytes()
        if before[:-1] == state and (before[-1] or not sharp):
            return before
        with self.drawing:
            pixels = painter.picture(full if sharp else self.camera_of(client, _MOVING))
        client.scene.set_background_image(pixels, "jpeg", jpeg_quality=97 if sharp else 80)
        return *state, sharp
