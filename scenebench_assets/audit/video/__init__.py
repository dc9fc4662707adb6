"""What each episode's videos show, against its rows and against the other episodes."""
