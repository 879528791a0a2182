"""What is the smallest change that repairs this?"""
