"""Will this wheel or conda package load wherever it claims to, and with which releases?"""
