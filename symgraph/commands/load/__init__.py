"""What happens if one process does this, in this order?"""
