"""It works there and fails here: what differs?"""
