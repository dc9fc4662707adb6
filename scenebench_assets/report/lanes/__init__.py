"""What each lane has to say: one `section` function a lane."""
