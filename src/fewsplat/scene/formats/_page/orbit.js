const dot = (a, b) => a[0] * b[0] + a[1] * b[1] + a[2] * b[2];
const cross = (a, b) => [0, 1, 2].map((i) => a[(i + 1) % 3] * b[(i + 2) % 3] - a[(i + 2) % 3] * b[(i + 1) % 3]);
const plus = (a, b, times) => a.map((value, i) => value + times * b[i]);
const turned = (v, axis, angle) =>
  plus(plus(v.map((x) => x * Math.cos(angle)), cross(axis, v), Math.sin(angle)), axis, dot(axis, v) * (1 - Math.cos(angle)));

// A camera that turns about a point ahead of it, by mouse or touch. Its axes are right, down and forward.
class Orbit {
  constructor(canvas, down, changed) {
    Object.assign(this, { canvas, down, changed, pointers: new Map() });
    canvas.onpointerdown = (event) => {
      canvas.setPointerCapture(event.pointerId);
      this.pointers.set(event.pointerId, [event.clientX, event.clientY]);
    };
    canvas.onpointerup = canvas.onpointercancel = (event) => this.pointers.delete(event.pointerId);
    canvas.onpointermove = (event) => this.pointers.has(event.pointerId) && this.drag(event);
    canvas.oncontextmenu = (event) => event.preventDefault();
    canvas.addEventListener("wheel", (event) => {
      event.preventDefault();
      this.zoom(Math.exp(event.deltaY * (event.deltaMode ? 0.03 : 0.001)));
    }, { passive: false });
  }

  get camera() {
    return { lens: this.lens, axes: this.axes, eye: plus(this.target, this.axes[2], -this.distance) };
  }

  go({ lens, axes, eye }, distance) {
    Object.assign(this, { lens, axes, distance, target: plus(eye, axes[2], distance) });
    this.changed();
  }

  drag(event) {
    const [x, y] = this.pointers.get(event.pointerId), dx = event.clientX - x, dy = event.clientY - y;
    const other = [...this.pointers].find(([id]) => id !== event.pointerId)?.[1];
    this.pointers.set(event.pointerId, [event.clientX, event.clientY]);
    if (other) {
      const apart = (px, py) => Math.max(Math.hypot(px - other[0], py - other[1]), 1);
      this.pan(dx / 2, dy / 2);
      this.zoom(apart(x, y) / apart(x + dx, y + dy));
    } else if (event.buttons > 1 || event.shiftKey) this.pan(dx, dy);
    else this.turn(dx, dy);
  }

  turn(dx, dy) {
    const rate = 2 / Math.min(this.canvas.clientWidth, this.canvas.clientHeight);
    const tilted = this.axes.map((axis) => turned(axis, this.axes[0], -rate * dy));
    const level = (axes) => dot(axes[1], this.down);
    if (level(tilted) > Math.min(0.02, level(this.axes))) this.axes = tilted; // never over the top
    this.axes = this.axes.map((axis) => turned(axis, this.down, rate * dx));
    this.changed();
  }

  pan(dx, dy) {
    const [width, height, focal] = this.lens;
    const rate = this.distance / focal / Math.min(this.canvas.clientWidth / width, this.canvas.clientHeight / height);
    this.target = plus(plus(this.target, this.axes[0], -rate * dx), this.axes[1], -rate * dy);
    this.changed();
  }

  zoom(factor) {
    this.distance *= factor;
    this.changed();
  }
}
