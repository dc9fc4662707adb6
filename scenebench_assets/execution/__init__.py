"""Did the robot get what it was asked for, under a fair rule?"""
