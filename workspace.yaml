# Opens the project that SCENEBENCH_PROJECT names, or else the demo.
load_from:
  - python_module:
      module_name: scenebench_assets.definitions
      location_name: scenebench
