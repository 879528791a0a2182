"""What caused this error message?"""
