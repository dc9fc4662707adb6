"""What the lanes' demos share: a drawn tabletop, a LeRobot writer, and the project around them."""
