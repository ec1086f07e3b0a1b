"""PatchMatch multi-view stereo. Its conventions are in `formulas`."""
