"""How long can a world model imagine before it is wrong?"""
