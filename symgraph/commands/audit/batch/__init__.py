"""Many archives at once: in workers, on a cluster, and from the cache."""
