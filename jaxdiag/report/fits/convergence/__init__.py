"""Did the chains mix?"""
