"""Driving the live viewer from a test."""

import splats

from fewsplat import Camera
from fewsplat.geometry.camera import look_at
from fewsplat.scene.viewpoint import viewpoints

WIDTH, HEIGHT = 720, 400  # much narrower, and viser lays its controls out for a phone


def open_view(open_tab, viewer):
    """Without `fixedDpr`, viser lowers its resolution on a busy machine."""
    return open_tab(viewer.url + "?fixedDpr=1", WIDTH, HEIGHT)


def upright(scene, index=0):
    """A photo's viewpoint, levelled, in the window."""
    cameras, down, _ = viewpoints(scene)
    c = cameras[index]
    focal, pose = c.fy * HEIGHT / c.height, look_at(c.centre, c.centre + c.rotation[2], down)
    return Camera(WIDTH, HEIGHT, focal, focal, WIDTH / 2, HEIGHT / 2, pose)


def shown(tab, pixels, decibels=35):
    tab.until(lambda: splats.psnr(tab.picture(), pixels) > decibels)


def choose(page, label, option):
    page.get_by_role("combobox", name=label).click()
    page.get_by_role("option", name=option).click()


def tick(page, label):
    page.get_by_role("checkbox", name=label).click()
