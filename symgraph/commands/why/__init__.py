"""Who provides and who needs this symbol, library or version, and which provider wins?"""
