"""Assets, checks and sensors: the only code that imports dagster."""
