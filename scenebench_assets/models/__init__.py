"""LPIPS, encoders and clients of model servers."""
