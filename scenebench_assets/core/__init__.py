"""What every layer stands on: errors, settings, schemas, checks, files, caches and workers."""
