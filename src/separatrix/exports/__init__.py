"""Fitted models, with their encoding, in forms that run without Python.

A model is written down once, as a plan of ``values``, and ONNX and SQL each spell out the few operations.
"""
