"""Does everything here really import?"""
