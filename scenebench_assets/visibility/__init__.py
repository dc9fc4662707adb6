"""Does memory help when the object is out of view?"""
