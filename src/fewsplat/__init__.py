"""A few photos in; cameras, depth and a Gaussian splat out."""
