// SPZ version 3, in base 64, to four RGBA texels a Gaussian: centre and opacity, size, rotation, colour.
async function readSpz(base64) {
  const text = atob(base64), packed = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) packed[i] = text.charCodeAt(i);
  const stream = new Blob([packed]).stream().pipeThrough(new DecompressionStream("gzip"));
  const bytes = new Uint8Array(await new Response(stream).arrayBuffer()), file = new DataView(bytes.buffer);
  const count = file.getUint32(8, true), bands = bytes[12] * (bytes[12] + 2), step = 2 ** -bytes[13];
  const [positions, alphas, colours, scales, rotations, higher] = [0, 9, 10, 13, 16, 20].map((n) => 16 + n * count);
  const texels = new Float32Array(16 * count);
  for (let i = 0; i < count; i++) {
    const row = 16 * i, word = file.getUint32(rotations + 4 * i, true), largest = word >>> 30;
    let rest = 1;
    for (let c = 0; c < 3; c++) {
      const field = word >>> (20 - 10 * c), part = (field & 511) / (field & 512 ? -511 : 511) * Math.SQRT1_2;
      texels[row + c] = (file.getInt32(positions + 9 * i + 3 * c - 1, true) >> 8) * step;
      texels[row + 4 + c] = Math.exp(bytes[scales + 3 * i + c] / 16 - 10);
      texels[row + 8 + c + (c >= largest)] = part;
      texels[row + 12 + c] = 0.5 + 0.28209479 * (bytes[colours + 3 * i + c] / 255 - 0.5) / 0.15;
      rest -= part * part;
    }
    texels[row + 3] = bytes[alphas + i] / 255;
    texels[row + 8 + largest] = Math.sqrt(Math.max(rest, 0));
  }
  return { count, bands, texels, harmonics: bytes.subarray(higher) };
}
