import signal

# A shell starts a background job with Ctrl-C ignored, and the programs that the tests start would
# inherit that. The tests that interrupt them would then wait for ever.
signal.signal(signal.SIGINT, signal.default_int_handler)
