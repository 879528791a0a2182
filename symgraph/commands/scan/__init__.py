"""What is wrong here?"""
