#version 300 es
// A quad round each Gaussian's footprint, by the formulas of raster/projection.py and raster/harmonics.py.
precision highp float;
precision highp int;
uniform highp sampler2D texels, harmonics;
uniform int bands, count;
uniform float near;
uniform mat3 camFromWorld;
uniform vec3 eye;
uniform vec2 size, focal, principal;
layout(location = 0) in int index;
flat out vec4 colour;
out vec2 sigmas;

vec4 fetch(highp sampler2D from, int i) {
  int width = textureSize(from, 0).x;
  return texelFetch(from, ivec2(i % width, i / width), 0);
}

vec3 rotated(vec4 q, vec3 v) { return v + 2. * cross(q.xyz, cross(q.xyz, v) + q.w * v); }

vec3 shade(vec3 direction) {
  float x = direction.x, y = direction.y, z = direction.z, xx = x * x, yy = y * y, zz = z * z;
  float basis[15] = float[](
    -.4886025 * y, .4886025 * z, -.4886025 * x,
    1.0925484 * x * y, -1.0925484 * y * z, .3153916 * (3. * zz - 1.), -1.0925484 * x * z, .5462742 * (xx - yy),
    -.5900436 * y * (3. * xx - yy), 2.8906114 * x * y * z, -.4570458 * y * (5. * zz - 1.),
    .3731763 * z * (5. * zz - 3.), -.4570458 * x * (5. * zz - 1.), 1.4453057 * z * (xx - yy),
    -.5900436 * x * (xx - 3. * yy));
  vec3 sum = fetch(texels, 4 * index + 3).rgb;
  for (int k = 0; k < bands; k++) sum += basis[k] * (fetch(harmonics, bands * index + k).rgb * (255. / 128.) - 1.);
  return max(sum, 0.);
}

void main() {
  vec4 centre = fetch(texels, 4 * index), q = fetch(texels, 4 * index + 2);
  vec3 scale = fetch(texels, 4 * index + 1).xyz, seen = camFromWorld * (centre.xyz - eye);
  if (index >= count || seen.z <= near) {
    gl_Position = vec4(0, 0, 2, 1);  // clipped
    return;
  }
  mat3 axes = transpose(camFromWorld * mat3(
    rotated(q, vec3(scale.x, 0, 0)), rotated(q, vec3(0, scale.y, 0)), rotated(q, vec3(0, 0, scale.z))));
  vec2 slope = clamp(seen.xy / seen.z, (-.15 * size - principal) / focal, (1.15 * size - principal) / focal);
  vec3 xs = (axes[0] - slope.x * axes[2]) * focal.x / seen.z, ys = (axes[1] - slope.y * axes[2]) * focal.y / seen.z;
  vec3 normal = cross(xs, ys);
  float varY = dot(ys, ys) + .3, area = dot(normal, normal) + .3 * (dot(xs, xs) + varY);
  mat2 root = mat2(sqrt(area), 0, dot(xs, ys), varY) / sqrt(varY);  // times its transpose, the covariance

  sigmas = (vec2(gl_VertexID & 1, gl_VertexID >> 1) * 2. - 1.) * sqrt(2. * log(max(255. * centre.w, 1.)));
  vec2 pixel = seen.xy / seen.z * focal + principal + root * sigmas;
  gl_Position = vec4((2. * pixel / size - 1.) * vec2(1, -1), 0, 1);
  colour = vec4(shade(normalize(centre.xyz - eye)), centre.w);
}
