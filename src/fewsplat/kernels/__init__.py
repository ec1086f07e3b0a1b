"""What CPU kernels are made of: SIMD lanes, memory access, compilation and threads."""
