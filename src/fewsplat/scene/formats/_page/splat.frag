#version 300 es
precision highp float;
flat in vec4 colour;
in vec2 sigmas;
out vec4 blended;

void main() {
  float alpha = min(.99, colour.a * exp(-.5 * dot(sigmas, sigmas)));
  if (alpha < 1. / 255.) discard;
  blended = vec4(colour.rgb * alpha, alpha);
}
