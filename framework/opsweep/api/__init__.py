"""A function for each command. `opsweep` exports them, and the command line calls them.

Those that need workers start the template process first, and make their slow imports while it starts up.
"""
