// A worker. It is sent the Gaussians' centres, and then answers each view direction with their order from back to front.
onmessage = ({ data: centres }) => {
  const count = centres.length / 3, depths = new Float32Array(count), keys = new Int32Array(depths.buffer);
  const starts = new Uint32Array(65537);
  let order = new Int32Array(count), spare = new Int32Array(count);
  onmessage = ({ data: [x, y, z] }) => {
    for (let i = 0; i < count; i++) {
      depths[i] = x * centres[3 * i] + y * centres[3 * i + 1] + z * centres[3 * i + 2];
      // As unsigned integers, these keys fall as depth rises, so two 16-bit counting passes sort exactly.
      if (keys[i] >= 0) keys[i] ^= 0x7fffffff;
      order[i] = count - 1 - i;
    }
    for (const shift of [0, 16]) {
      starts.fill(0);
      for (let i = 0; i < count; i++) starts[1 + (keys[i] >>> shift & 65535)]++;
      for (let digit = 1; digit < 65536; digit++) starts[digit] += starts[digit - 1];
      for (let i = 0; i < count; i++) spare[starts[keys[order[i]] >>> shift & 65535]++] = order[i];
      [order, spare] = [spare, order];
    }
    postMessage(order);
  };
};
