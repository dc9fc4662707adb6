"""A project's tables: declaring them, telling whether they are current, and building them. No lane and no Dagster."""
