"""What did this command really load, and what went wrong?"""
