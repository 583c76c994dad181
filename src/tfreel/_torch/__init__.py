"""What `tfreel.torch` offers. Every module here imports PyTorch."""
