telemetry:
  enabled: false
nux:
  enabled: false
# Start a sensor's run at once. The default queue is polled every five seconds.
run_coordinator:
  module: dagster.core.run_coordinator
  class: DefaultRunCoordinator
compute_logs:
  module: dagster.core.storage.noop_compute_log_manager
  class: NoOpComputeLogManager
retention:
  sensor:
    purge_after_days:
      skipped: 1
# Keeps each step's events out of the terminal. The UI still gets them all.
python_logs:
  python_log_level: INFO
