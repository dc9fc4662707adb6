"""Is the training data what we think it is?"""
