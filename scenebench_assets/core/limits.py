"""Sizes past which input is refused. Each is well above real use, and below what would exhaust a workstation."""

TEXT_TABLE_BYTES = 1 << 30
TABLE_ROWS = 50_000_000
SPREADSHEET_CELLS = 20_000_000
JSON_DEPTH = 64
FRAME_PIXELS = 8192 * 4320
TENSOR_BYTES = 1 << 30
