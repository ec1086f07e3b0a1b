"""Scenes whose colour is (visibility x sun + sky) x reflectance. The model is in docs/lighting.md."""
