"""Decodes and augments on an NVIDIA GPU. Only `driver` and `kernels` import cuda-core."""
