// Returns draw(camera, count), which blends the first `count` Gaussians from back to front.
// A turn is drawn at once in the last order, and `redraw` is called when the new one is ready.
function painter(canvas, splats, [vertexSource, fragmentSource, sortSource], near, redraw) {
  const gl = canvas.getContext("webgl2", { antialias: false, alpha: false, depth: false });
  if (!gl) throw new Error("this browser has no WebGL 2");
  canvas.addEventListener("webglcontextlost", (event) => event.preventDefault());
  canvas.addEventListener("webglcontextrestored", () => location.reload());
  const program = gl.createProgram(), uniform = (name) => gl.getUniformLocation(program, name);
  for (const [kind, source] of [[gl.VERTEX_SHADER, vertexSource], [gl.FRAGMENT_SHADER, fragmentSource]]) {
    const shader = gl.createShader(kind);
    gl.shaderSource(shader, source);
    gl.compileShader(shader);
    gl.attachShader(program, shader);
  }
  gl.linkProgram(program);
  if (!gl.getProgramParameter(program, gl.LINK_STATUS)) throw new Error(gl.getProgramInfoLog(program));
  gl.useProgram(program);

  const width = Math.min(gl.getParameter(gl.MAX_TEXTURE_SIZE), 16384);
  const upload = (slot, name, values, channels, storage, format, type) => {
    const height = Math.max(1, Math.ceil(values.length / channels / width));
    if (height > width) throw new Error("it is too large for this device");
    const whole = new values.constructor(channels * width * height);
    whole.set(values);
    gl.activeTexture(gl.TEXTURE0 + slot);
    gl.bindTexture(gl.TEXTURE_2D, gl.createTexture());
    for (const filter of [gl.TEXTURE_MIN_FILTER, gl.TEXTURE_MAG_FILTER]) gl.texParameteri(gl.TEXTURE_2D, filter, gl.NEAREST);
    gl.texImage2D(gl.TEXTURE_2D, 0, storage, width, height, 0, format, type, whole);
    gl.uniform1i(uniform(name), slot);
  };
  upload(0, "texels", splats.texels, 4, gl.RGBA32F, gl.RGBA, gl.FLOAT);
  upload(1, "harmonics", splats.harmonics, 3, gl.RGB8, gl.RGB, gl.UNSIGNED_BYTE);
  gl.uniform1i(uniform("bands"), splats.bands);
  gl.bindBuffer(gl.ARRAY_BUFFER, gl.createBuffer());
  gl.enableVertexAttribArray(0);
  gl.vertexAttribIPointer(0, 1, gl.INT, 0, 0);
  gl.vertexAttribDivisor(0, 1);
  gl.enable(gl.BLEND);
  gl.blendFunc(gl.ONE, gl.ONE_MINUS_SRC_ALPHA);
  gl.uniform1f(uniform("near"), near);
  let ordered = 0;
  const face = sorter(splats, sortSource, (order) => {
    gl.bufferData(gl.ARRAY_BUFFER, order, gl.DYNAMIC_DRAW);
    ordered = order.length;
    redraw();
  });

  return ({ lens, axes, eye }, count) => {
    const density = Math.min(devicePixelRatio, 2);
    const [w, h] = [canvas.clientWidth, canvas.clientHeight].map((side) => Math.round(side * density));
    if (canvas.width !== w || canvas.height !== h) Object.assign(canvas, { width: w, height: h });
    const [photoW, photoH, fx, fy, cx, cy] = lens, zoom = Math.min(w / photoW, h / photoH);
    face(axes[2]);
    gl.viewport(0, 0, w, h);
    gl.uniform2f(uniform("size"), w, h);
    gl.uniform2f(uniform("focal"), zoom * fx, zoom * fy);
    gl.uniform2f(uniform("principal"), w / 2 + zoom * (cx - photoW / 2), h / 2 + zoom * (cy - photoH / 2));
    gl.uniformMatrix3fv(uniform("camFromWorld"), true, axes.flat());
    gl.uniform3fv(uniform("eye"), eye);
    gl.uniform1i(uniform("count"), count);
    gl.clear(gl.COLOR_BUFFER_BIT);
    gl.drawArraysInstanced(gl.TRIANGLE_STRIP, 0, 4, ordered);
  };
}

// Returns face(direction), which has `sorted` called with the order for it, unless that is known or a sort is under way.
function sorter({ count, texels }, source, sorted) {
  const worker = new Worker(URL.createObjectURL(new Blob([source], { type: "text/javascript" })));
  const centres = new Float32Array(3 * count).map((_, i) => texels[16 * Math.floor(i / 3) + i % 3]);
  let asked = [], busy = false;
  worker.postMessage(centres, [centres.buffer]);
  worker.onmessage = ({ data }) => {
    busy = false;
    sorted(data);
  };
  return (direction) => {
    if (busy || direction.every((value, i) => value === asked[i])) return;
    busy = true;
    worker.postMessage(asked = direction);
  };
}
