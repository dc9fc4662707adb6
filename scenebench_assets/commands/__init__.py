"""What the commands do, apart from parsing their arguments. Imported on use, so `--help` answers at once."""
