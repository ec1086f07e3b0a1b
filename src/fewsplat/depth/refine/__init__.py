"""MoRe's graph refinement: points and normals of several views, pulled onto shared local planes."""
