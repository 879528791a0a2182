"""The loader of the GNU C library, ld.so, from 2.17 on."""
