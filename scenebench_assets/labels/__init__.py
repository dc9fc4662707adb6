"""Label drops, and how well machines and people agree."""
