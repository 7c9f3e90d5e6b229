__version__ = "2.9.0+cpu"
hip = None
cuda = None
